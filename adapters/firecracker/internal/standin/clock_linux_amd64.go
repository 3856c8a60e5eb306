package standin

import "time"

// tscKHz measures the processor's time stamp counter, which QEMU passes through.
func tscKHz() int64 {
	// A reading counts only if nothing came between the two clocks.
	read := func() (time.Time, uint64) {
		for {
			before, ticks := time.Now(), timeStamp()
			if time.Since(before) < 5*time.Microsecond {
				return before, ticks
			}
		}
	}
	start, first := read()
	time.Sleep(20 * time.Millisecond)
	end, last := read()
	return int64(float64(last-first) / end.Sub(start).Seconds() / 1000)
}

func timeStamp() uint64
