package config

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxEnvFileBytes = 1 << 20

// ReadEnvFiles returns the variables of the files. As with docker, a later file wins over an earlier one.
func ReadEnvFiles(paths []string) (map[string]string, error) {
	variables := map[string]string{}
	for _, path := range paths {
		more, err := readEnvFile(path)
		if err != nil {
			return nil, fmt.Errorf("--env-file %s: %w", path, err)
		}
		maps.Copy(variables, more)
	}
	return variables, nil
}

func readEnvFile(path string) (map[string]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxEnvFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxEnvFileBytes {
		return nil, fmt.Errorf("is larger than %d bytes", maxEnvFileBytes)
	}
	return parseEnvFile(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
}

var (
	assignment = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*(=|$)`)
	// Quotes are removed only if they enclose the whole value.
	quotedValue = regexp.MustCompile(`^[ \t]*(?:'([^']*)'|"((?s:[^"\\]|\\.)*)")[ \t]*(?:#.*)?(?:\n|$)`)
	// A comment starts after a space, and not within a JSON string.
	stringOrComment = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[ \t]#`)
	escapes         = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t", `\$`, "$")
)

// parseEnvFile reads the env file formats of both docker and Compose. No library is used, because the
// libraries for such files replace $NAME, which would change passwords and templates.
func parseEnvFile(text string) (map[string]string, error) {
	if before, _, found := strings.Cut(text, "\x00"); found {
		return nil, fmt.Errorf("line %d: has a NUL byte, which no environment variable can contain", 1+strings.Count(before, "\n"))
	}
	variables := map[string]string{}
	for rest := text; rest != ""; {
		line, next, _ := strings.Cut(rest, "\n")
		// The error does not include the line, because it may contain a secret.
		problem := func(cause string) error {
			return fmt.Errorf("line %d: %s", 1+strings.Count(text[:len(text)-len(rest)], "\n"), cause)
		}
		start := assignment.FindStringSubmatch(line)
		switch trimmed := strings.TrimSpace(line); {
		case trimmed == "" || trimmed[0] == '#':
		case start == nil:
			return nil, problem("must be NAME=value; a value of several lines needs quotes")
		case start[2] == "": // a name without a value means that the environment's value is used
		default:
			value := rest[len(start[0]):]
			if quoted := quotedValue.FindStringSubmatch(value); quoted != nil {
				variables[start[1]], next = cmp.Or(quoted[1], escapes.Replace(quoted[2])), value[len(quoted[0]):]
				break
			}
			value = strings.TrimSpace(withoutComment(line[len(start[0]):]))
			if strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'") {
				return nil, problem("the value's quotes do not hold all of it; put single quotes around a value that has double ones")
			}
			variables[start[1]] = value
		}
		rest = next
	}
	return variables, nil
}

func withoutComment(value string) string {
	for _, at := range stringOrComment.FindAllStringIndex(value, -1) {
		if value[at[0]] != '"' {
			return value[:at[0]]
		}
	}
	return value
}
