package template

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/firehose/firehose/internal/codec/jsonpath"
)

// A foreignForm is a way of writing an expression that templates do not have.
type foreignForm struct {
	pattern *regexp.Regexp
	// example stands for the matched text where that must not be quoted.
	example string
}

var (
	foreignForms = []foreignForm{
		{regexp.MustCompile(`\{\{[^{}]+\}\}`), "{{name}}"},
		{regexp.MustCompile(`[$#]\{[^{}]+\}`), "${name}"},
		{regexp.MustCompile(`\{\s*\$[^{}]*\}|\{\$\[`), "{$name}"},
		{regexp.MustCompile(`\{\s*\.[\pL_][^{}]*\}`), "{.name}"},
		{regexp.MustCompile(`\$(\.[\pL_@][\pL\pN_.@]*|\[['"][^\]]*\]?)`), "$.name without braces"},
	}
	nameInBraces = foreignForm{regexp.MustCompile(`\{[\pL_][\pL\pN_.-]*\}`), "{name}"}
	// operator matches what other languages put after a path. A member's name rarely has it.
	operator = regexp.MustCompile(`\||\?\?|\?:|:-|\s([-+*/%<>?~]|[=!<>]=|&&|//)\s`)
)

// warnOfMistakes warns of literal text in t that was plainly meant as an expression. It
// is not refused, because the endpoint may expect such text.
func (c *compiler) warnOfMistakes(t text, use usage) {
	for i, p := range t {
		if p.field != nil && i > 0 && i+1 < len(t) && strings.HasSuffix(t[i-1].literal, "{") && strings.HasPrefix(t[i+1].literal, "}") {
			c.warn(use.setting, "the outer braces of {{%s}} are sent as text; write {%[1]s}", p.field.name)
		}
		if found := findForeignForm(p.literal, use); found != "" {
			c.warn(use.setting, "%s is sent as it is; to insert a field, write {$.name} or {$['name']}", found)
		}
	}
}

// findForeignForm describes the first expression in a literal, or returns "".
func findForeignForm(literal string, use usage) string {
	describe := func(form foreignForm, match string) string {
		if use.mayHoldSecret {
			return "text of the form " + form.example
		}
		return fmt.Sprintf("the text %.80q", match)
	}
	for _, form := range foreignForms {
		if match := form.pattern.FindString(literal); match != "" {
			return describe(form, match)
		}
	}
	// In the middle of a body's string, {name} is often GraphQL, or a placeholder for the endpoint.
	if match := nameInBraces.pattern.FindString(literal); match != "" && (!use.inBody || match == literal) {
		return describe(nameInBraces, match)
	}
	return ""
}

// warnOfOperators warns of a path such as $.a | upper, which is read as one long name.
func (c *compiler) warnOfOperators(written string, path jsonpath.Path, use usage) {
	for _, step := range path.Steps {
		for _, name := range step.Names {
			isQuoted := strings.Contains(written, "'"+name+"'") || strings.Contains(written, `"`+name+`"`)
			if !isQuoted && operator.MatchString(name) {
				c.warn(use.setting, "%s looks for a member named %q, as paths have no pipes or operators; if that is its name, write ['%[2]s']", written, name)
				return
			}
		}
	}
}
