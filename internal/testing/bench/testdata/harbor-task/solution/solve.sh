#!/bin/bash
sort words >sorted
