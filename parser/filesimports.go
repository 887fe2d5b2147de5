package parser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	protoparser "github.com/bufbuild/protocompile/parser"
)

// sourceTree finds the .proto files of a schema. It gives each file one name, and
// rewrites imports to use that name. A file that was compiled under two names would
// declare every type twice.
type sourceTree struct {
	set    fileSet
	roots  []string
	listed []string
	// names maps a file's canonical path to its name. parsed maps that name to its content.
	names  map[string]string
	parsed map[string]protoparser.Result
}

func newSourceTree() *sourceTree {
	return &sourceTree{set: fileSet{}, names: map[string]string{}, parsed: map[string]protoparser.Result{}}
}

func (t *sourceTree) compile(ctx context.Context) error {
	var names []string
	for _, path := range t.listed {
		name, err := t.parse(path)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	err := t.set.compile(ctx, t.parsed, names...)
	if errors.Is(err, errImportNotFound) {
		return fmt.Errorf("%w: add the folder that holds it to the schema's paths", err)
	}
	return err
}

// parse reads a file and those that it imports, and returns its name.
func (t *sourceTree) parse(path string) (string, error) {
	id := canonicalPath(path)
	if name, seen := t.names[id]; seen {
		return name, nil
	}
	name := filepath.ToSlash(path)
	if start := strings.LastIndex(filepath.ToSlash(id), "google/protobuf/"); start >= 0 {
		if standard := filepath.ToSlash(id)[start:]; wellKnown(standard) != nil {
			return standard, nil
		}
	}
	t.names[id] = name
	text, err := readLimited(path)
	if err != nil {
		return "", err
	}
	result, err := parseSource(name, text, true)
	if err != nil {
		return "", err
	}
	t.parsed[name] = result
	imports := result.FileDescriptorProto().Dependency
	for i, imported := range imports {
		if imports[i], err = t.resolve(imported, path); err != nil {
			return "", err
		}
	}
	return name, nil
}

// resolve returns the name of the file that an import means.
func (t *sourceTree) resolve(imported, importer string) (string, error) {
	if wellKnown(imported) != nil {
		return imported, nil
	}
	if path := firstIn(t.roots, imported, importer); path != "" {
		return t.parse(path)
	}
	if t.set[imported] != nil {
		return imported, nil
	}
	if path := firstIn(foldersAbove(importer), imported, importer); path != "" {
		return t.parse(path)
	}
	var names []string
	for _, path := range t.filesWithSameSuffix(imported, importer) {
		name, err := t.parse(path)
		if err != nil {
			return "", err
		}
		// Compare the packages, so that the user's own money.proto is not taken for
		// google/type/money.proto.
		if common := commonTypes(imported); common == nil || t.parsed[name] != nil && t.parsed[name].FileDescriptorProto().GetPackage() == common.GetPackage() {
			names = append(names, name)
		}
	}
	switch len(names) {
	case 0:
		return imported, nil // The compiler will use substituteFile for it.
	case 1:
		return names[0], nil
	}
	return "", fmt.Errorf("%s imports %q, which could be %s", importer, imported, strings.Join(names, " or "))
}

func firstIn(folders []string, imported, importer string) string {
	for _, folder := range folders {
		path := filepath.Join(folder, imported)
		if info, err := os.Stat(path); err == nil && !info.IsDir() && canonicalPath(path) != canonicalPath(importer) {
			return path
		}
	}
	return ""
}

func foldersAbove(path string) (folders []string) {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	for folder := filepath.Dir(path); folder != path; path, folder = folder, filepath.Dir(folder) {
		folders = append(folders, folder)
	}
	return folders
}

// filesWithSameSuffix returns the listed files whose paths share the longest suffix
// with an import. This finds files that have lost their folders, as they do in a
// ConfigMap.
func (t *sourceTree) filesWithSameSuffix(imported, importer string) (paths []string) {
	for end, more := imported, true; more && len(paths) == 0; _, end, more = strings.Cut(end, "/") {
		seen := []string{canonicalPath(importer)}
		for _, path := range t.listed {
			if strings.HasSuffix("/"+filepath.ToSlash(path), "/"+end) && !slices.Contains(seen, canonicalPath(path)) {
				paths, seen = append(paths, path), append(seen, canonicalPath(path))
			}
		}
	}
	return paths
}
