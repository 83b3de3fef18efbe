package pki

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("error is %v, expected it to contain %q", err, expected)
	}
}

func TestNodeCertificateExpiresNoLaterThanCA(t *testing.T) {
	now := time.Now()
	ca, err := NewCA("c1", now)
	requireNoError(t, err)
	node, err := IssueNodeCertificate(ca, "n1", nil, now.AddDate(caValidityYears-1, 0, 0))
	requireNoError(t, err)
	if actual, expected := node.Certificate.NotAfter, ca.Certificate.NotAfter; !actual.Equal(expected) {
		t.Errorf("the certificate expires at %v, expected the CA's expiry %v", actual, expected)
	}
	_, err = IssueNodeCertificate(ca, "n1", nil, now.AddDate(caValidityYears, 0, -1))
	assertErrorContains(t, err, "rotate ca")
}

func TestVerifyCertificateRejectsTimeOutsideValidityPeriod(t *testing.T) {
	ca, err := NewCA("c1", time.Now())
	requireNoError(t, err)
	node, err := IssueNodeCertificate(ca, "n1", nil, time.Now())
	requireNoError(t, err)
	identity := NodeIdentity{Name: "n1", ClusterID: "c1"}
	leaf, roots := node.Certificate, NewCertPool([]*x509.Certificate{ca.Certificate})
	requireNoError(t, identity.verifyCertificate(leaf, roots, time.Now()))
	assertErrorContains(t, identity.verifyCertificate(leaf, roots, leaf.NotAfter.Add(time.Second)), "expired at")
	assertErrorContains(t, identity.verifyCertificate(leaf, roots, leaf.NotBefore.Add(-time.Second)),
		"not valid before")
}
