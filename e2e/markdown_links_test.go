package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	markdownCodeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	markdownCodeSpan  = regexp.MustCompile("``.*?``|`[^`\n]*`")
	markdownLink      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	markdownHeading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	anchorPunctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestMarkdownLinksResolve(t *testing.T) {
	linkCount := 0
	for _, pagePath := range listMarkdownFiles(t) {
		prose := markdownCodeSpan.ReplaceAllString(readMarkdownWithoutCodeBlocks(t, pagePath), "")
		for _, link := range markdownLink.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(link[1], ":") { // An absolute URL.
				continue
			}
			linkCount++
			relativePath, anchor, _ := strings.Cut(link[1], "#")
			targetPath := pagePath
			if relativePath != "" {
				targetPath = filepath.Join(filepath.Dir(pagePath), relativePath)
			}
			if _, err := os.Stat(targetPath); err != nil {
				t.Errorf("%s links to %s: %v", pagePath, link[1], err)
			} else if anchor != "" && filepath.Ext(targetPath) == ".md" && !listAnchors(t, targetPath)[anchor] {
				t.Errorf("%s links to %s, but no heading has that anchor", pagePath, link[1])
			}
		}
	}
	if linkCount == 0 {
		t.Error("found no relative links to check")
	}
}

func listMarkdownFiles(t *testing.T) []string {
	t.Helper()
	const repositoryRoot = ".."
	var paths []string
	err := filepath.WalkDir(repositoryRoot, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == repositoryRoot {
			return err
		}
		if name := entry.Name(); entry.IsDir() && (name[0] == '.' || name == "testdata" || name == "node_modules") {
			return filepath.SkipDir
		}
		if filepath.Ext(path) == ".md" {
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func readMarkdownWithoutCodeBlocks(t *testing.T, path string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return markdownCodeBlock.ReplaceAllString(string(page), "")
}

// listAnchors returns the anchors that GitHub generates for the headings of the page at path.
func listAnchors(t *testing.T, path string) map[string]bool {
	t.Helper()
	anchors := map[string]bool{}
	for _, heading := range markdownHeading.FindAllStringSubmatch(readMarkdownWithoutCodeBlocks(t, path), -1) {
		slug := strings.ReplaceAll(anchorPunctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
		anchor := slug
		for suffix := 1; anchors[anchor]; suffix++ {
			anchor = fmt.Sprintf("%s-%d", slug, suffix)
		}
		anchors[anchor] = true
	}
	return anchors
}
