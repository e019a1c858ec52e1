//go:build ignore

// Setup points the adapter in the current folder at a Geth, and runs Go's tools against it.
//
//	go run setup.go release VERSION
//	go run setup.go checkout FOLDER
//	go run setup.go build|run|vet VERSION ARGUMENT...
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	adapter = "dissent/adapters/geth"
	geth    = "github.com/ethereum/go-ethereum"
	// This folder exists only if the adapter is built outside module mode.
	gopath = "gopath"
	// With no other requirement, Geth gets the dependencies that it was released with, and their bugs.
	bareModule = "module " + adapter + "\n\ngo 1.25.0\n\nrequire " + geth + " v%s\n"
)

var versionTag = regexp.MustCompile(`\bbefore(\d+\.\d+\.\d+)`)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	if len(arguments) < 2 {
		return errors.New("usage: go run setup.go release VERSION | checkout FOLDER | build|run|vet VERSION ARGUMENT...")
	}
	switch command := arguments[0]; command {
	case "release":
		return selectRelease(arguments[1])
	case "checkout":
		return selectCheckout(arguments[1])
	default:
		return runTool(command, arguments[1], arguments[2:])
	}
}

// selectRelease prefers older/VERSION.mod, which is for a release that has no go.mod.
func selectRelease(version string) error {
	module, err := os.ReadFile(filepath.Join("older", version+".mod"))
	if errors.Is(err, os.ErrNotExist) {
		module, err = fmt.Appendf(nil, bareModule, version), nil
	}
	if err != nil {
		return err
	}
	return os.WriteFile("go.mod", module, 0o644)
}

func selectCheckout(folder string) error {
	if err := os.RemoveAll(gopath); err != nil {
		return err
	}
	switch {
	case exists(filepath.Join(folder, "go.mod")):
		module := fmt.Sprintf(bareModule+"\nreplace %s => %q\n", "1.0.0", geth, folder)
		return os.WriteFile("go.mod", []byte(module), 0o644)
	case exists(filepath.Join(folder, "vendor", "github.com")):
		return errors.Join(linkIntoGopath(geth, folder), linkIntoGopath(adapter, "."))
	}
	return fmt.Errorf("%s has neither go.mod nor the packages of vendor/; name a git checkout of go-ethereum", folder)
}

func linkIntoGopath(importPath, folder string) error {
	target, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	link := filepath.Join(gopath, "src", importPath)
	if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
		return err
	}
	return os.Symlink(target, link)
}

func runTool(tool, version string, arguments []string) error {
	tags, err := tagsFor(version)
	if err != nil {
		return err
	}
	command := exec.Command("go", tool, "-trimpath", "-buildvcs=false", "-tags="+strings.Join(tags, ","))
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.Env = append(os.Environ(), "GOWORK=off")
	if exists(gopath) {
		root, err := filepath.Abs(gopath)
		if err != nil {
			return err
		}
		command.Env = append(command.Env, "GO111MODULE=off", "GOPATH="+root)
	} else {
		command.Args = append(command.Args, "-mod=mod")
	}
	command.Args = append(command.Args, arguments...)
	return command.Run()
}

// tagsFor gives each tag in the sources that names a later release.
func tagsFor(version string) (tags []string, err error) {
	// The patterns are well formed.
	libraries, _ := filepath.Glob("*/*.go")
	program, _ := filepath.Glob("*.go")
	for _, source := range append(libraries, program...) {
		text, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		for _, tag := range versionTag.FindAllStringSubmatch(string(text), -1) {
			if slices.Compare(versionNumbers(version), versionNumbers(tag[1])) < 0 {
				tags = append(tags, tag[0])
			}
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags), nil
}

// versionNumbers ignores a suffix such as -rc.1.
func versionNumbers(version string) (parts []int) {
	release, _, _ := strings.Cut(version, "-")
	for part := range strings.SplitSeq(release, ".") {
		number, _ := strconv.Atoi(part)
		parts = append(parts, number)
	}
	return parts
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
