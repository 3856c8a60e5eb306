package state

import (
	"errors"
	"path"
	"slices"
	"strings"
	"time"
)

// This file measures the space that shared layers take, and frees it.

func (s *sharedLayers) TrimSaved(glob string, keep int) error {
	holdings, err := s.holdings(Saved)
	if err != nil {
		return err
	}
	lastUse := make(map[Location]time.Time)
	for _, held := range holdings {
		if matches, _ := path.Match(glob, path.Base(string(held.location))); matches {
			lastUse[held.location] = held.doc.Written
		}
	}
	return removeSnapshots(s, surplus(lastUse, keep, forever))
}

func (s *sharedLayers) Sizes() (map[Location]int64, error) {
	local, err := s.dirLayers.Sizes()
	if err != nil {
		return nil, err
	}
	sizes := make(map[Location]int64)
	for location, size := range local {
		if location.isWithin(Checkouts) {
			sizes[location] = size
		}
	}
	counted := make(map[string]bool)
	for _, top := range []Location{Saved, sandboxesLocation} {
		holdings, err := s.holdings(top)
		if err != nil {
			return nil, err
		}
		for _, held := range holdings {
			for _, layer := range held.Layers {
				if !counted[layer.Digest] {
					sizes[top.Join(held.location.nameIn(top))] += layer.Size
				}
				counted[layer.Digest] = true
			}
		}
	}
	return sizes, nil
}

// nameIn returns the name of the entry of outer that is l, or has l beneath it.
func (l Location) nameIn(outer Location) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(string(l), string(outer)+"/"), "/")
	return name
}

func (s *sharedLayers) Digests() (map[string]bool, error) {
	digests, localErr := s.dirLayers.Digests()
	holdings, err := s.holdings("")
	for _, held := range holdings {
		for _, layer := range held.Layers {
			digests[layer.Digest] = true
		}
	}
	return digests, errors.Join(localErr, err)
}

func (s *sharedLayers) Sandboxes() []string {
	ids := s.dirLayers.Sandboxes()
	holdings, _ := s.holdings(sandboxesLocation) // The next sweep asks again.
	for _, held := range holdings {
		ids = append(ids, held.location.nameIn(sandboxesLocation))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
