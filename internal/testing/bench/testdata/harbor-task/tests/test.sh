#!/bin/bash
if [ "$(xargs <sorted)" = "a b" ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
