//go:build !linux

package faults

import "errors"

func unsynced(string) (bool, error) { return false, errors.ErrUnsupported }
