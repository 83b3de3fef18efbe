package deploy_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	podTerminating = `{"metadata":{"name":%q,"deletionTimestamp":"2030-01-01T00:00:00Z"},` +
		`"status":{"conditions":[{"type":"Ready","status":"True"}]}}`
	podPending  = `{"metadata":{"name":%q},"status":{}}`
	podNotReady = `{"metadata":{"name":%q},"status":{"conditions":[{"type":"PodScheduled","status":"True"},` +
		`{"type":"Ready","status":"False"}]}}`
	podReady = `{"metadata":{"name":%q},"status":{"conditions":[{"type":"Ready","status":"True"}]}}`
)

var staticResponses = map[string]string{
	"/api": `{"versions":["v1"]}`,
	"/apis": `{"groups":[{"name":"apps","versions":[{"groupVersion":"apps/v1","version":"v1"}],` +
		`"preferredVersion":{"groupVersion":"apps/v1","version":"v1"}}]}`,
	"/api/v1": `{"groupVersion":"v1","resources":[{"name":"pods","kind":"Pod","namespaced":true}]}`,
	"/apis/apps/v1": `{"groupVersion":"apps/v1",` +
		`"resources":[{"name":"statefulsets","kind":"StatefulSet","namespaced":true}]}`,
	"/apis/apps/v1/namespaces/limits/statefulsets/quorumgate": `{"apiVersion":"apps/v1","kind":"StatefulSet",` +
		`"spec":{"replicas":3}}`,
}

// mockAPIServer serves the part of the Kubernetes API that restart.sh calls.
type mockAPIServer struct {
	t  *testing.T
	mu sync.Mutex
	// unreadyPod goes through pendingStates, one for each list request, and is then ready.
	unreadyPod    string
	pendingStates []string
	deletedPods   []string
}

func (s *mockAPIServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	response, found := staticResponses[r.URL.Path]
	switch {
	case found:
	case r.Method == http.MethodDelete:
		podName := filepath.Base(r.URL.Path)
		if len(s.pendingStates) > 0 {
			s.t.Errorf("%s was deleted while %s was not ready", podName, s.unreadyPod)
		}
		s.deletedPods = append(s.deletedPods, podName)
		s.unreadyPod, s.pendingStates = podName, []string{podPending, podNotReady}
		response = `{"apiVersion":"v1","kind":"Status","status":"Success"}`
	case r.URL.Query().Has("labelSelector"):
		response = s.listPods()
	case r.URL.Query().Has("fieldSelector"):
		response = `{"apiVersion":"v1","kind":"PodList","items":[]}`
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = io.WriteString(w, response) // kubectl reports a truncated response.
}

func (s *mockAPIServer) listPods() string {
	var pods []string
	for ordinal := range 3 {
		podName, state := fmt.Sprint("quorumgate-", ordinal), podReady
		if podName == s.unreadyPod && len(s.pendingStates) > 0 {
			state = s.pendingStates[0]
		}
		pods = append(pods, fmt.Sprintf(state, podName))
	}
	if len(s.pendingStates) > 0 {
		s.pendingStates = s.pendingStates[1:]
	}
	return `{"apiVersion":"v1","kind":"PodList","items":[` + strings.Join(pods, ",") + `]}`
}

func TestRestartScriptDeletesPodsOnlyWhileAllAreReady(t *testing.T) {
	if _, err := exec.LookPath("kubectl"); err != nil {
		t.Skip("kubectl is not on PATH")
	}
	api := &mockAPIServer{t: t, unreadyPod: "quorumgate-0", pendingStates: []string{podTerminating, podNotReady}}
	server := httptest.NewServer(api)
	defer server.Close()
	// This directory is an empty HOME, so kubectl finds no real cluster. It also holds a no-op sleep.
	directory := t.TempDir()
	if err := os.WriteFile(filepath.Join(directory, "sleep"), []byte("#!/bin/sh\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), "../../ops/deploy/kubernetes/restart.sh", "--server", server.URL, "-n",
		"limits")
	command.Env = []string{"HOME=" + directory, "PATH=" + directory + ":" + os.Getenv("PATH")}
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	server.Close()
	expected := []string{"quorumgate-2", "quorumgate-1", "quorumgate-0"}
	if !slices.Equal(api.deletedPods, expected) || len(api.pendingStates) > 0 {
		t.Errorf("deleted %q with %d states pending, expected %q with none",
			api.deletedPods, len(api.pendingStates), expected)
	}
}
