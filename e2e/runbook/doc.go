// Package runbook contains only tests. They follow the operations, upgrade, backup and rotation guides in docs/how-to
// with the real binary, on clusters under load, and open the stored data of earlier releases.
//
// The archives in testdata were written by a release and are never regenerated. A release with a new level adds its
// own archive.
package runbook
