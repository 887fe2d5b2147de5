package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

var (
	settingPrefixes = regexp.MustCompile(`^(SOURCE|SINK|INPUT_SCHEMA|SCHEMA_REGISTRY|FILTER|RETRY|ERROR_TYPES|DLQ|APPLICATION|METRIC_STATSD|KAFKA_RECORD)_`)
	// A misspelt name that matches this is refused. If it were ignored, the worker could send the
	// wrong records, or send them to the wrong place.
	unsafeToIgnore = regexp.MustCompile(`^(FILTER_|DLQ_(SINK|WRITER)|(SINK_HTTP|SOURCE_HTTP|SOURCE_KAFKA).*(AUTH|TLS|SSL|SASL|SECURITY|SIGNING))`)
)

// ignoredJavaSettings are Java Firehose's settings that have no meaning for this worker. They are
// accepted without a warning.
var ignoredJavaSettings = []string{
	"APPLICATION_THREAD_COUNT", "APPLICATION_THREAD_CLEANUP_DELAY", "SOURCE_KAFKA_POLL_TIMEOUT_MS",
	"SOURCE_KAFKA_ASYNC_COMMIT_ENABLE", "SOURCE_KAFKA_COMMIT_ONLY_CURRENT_PARTITIONS_ENABLE",
	"SINK_POOL_NUM_THREADS", "SINK_POOL_QUEUE_POLL_TIMEOUT_MS", "SOURCE_DATE_EPOCH",
}

// IsSetting reports whether Load may read a variable of env: it is under one of the
// worker's prefixes, perhaps after a route's name, or a setting refers to it as ${NAME}.
func IsSetting(env map[string]string, variable string) bool {
	for _, route := range append(listOf(env["SOURCE_HTTP_ROUTES"]), "") {
		if rest, ok := strings.CutPrefix(variable, routePrefix(route)); ok && hasSettingPrefix(rest) {
			return true
		}
	}
	return isReferenced(env, variable)
}

func hasSettingPrefix(variable string) bool { return settingPrefixes.MatchString(variable) }

// checkNames warns about variables that have one of the worker's prefixes but are not settings. It
// refuses those that would be unsafe to ignore.
func (s *Settings) checkNames(env map[string]string) (problems []error) {
	known := slices.Clone(ignoredJavaSettings)
	for _, f := range s.fields() {
		names := []string{f.name}
		if rest, ok := strings.CutPrefix(f.name, v1Prefix); ok {
			names = append(names, v2Prefix+rest)
		}
		for _, name := range names {
			if known = append(known, name); f.isSecret() {
				known = append(known, name+"_FILE")
			}
		}
	}
	for _, variable := range slices.Sorted(maps.Keys(env)) {
		name := variable
		for _, route := range s.Inbound.Routes {
			if rest, ok := strings.CutPrefix(variable, routePrefix(route)); ok && hasSettingPrefix(rest) {
				name = rest
			}
		}
		isProperty := slices.ContainsFunc([]string{ConsumerPrefix, ProducerPrefix, DLQPrefix}, func(prefix string) bool {
			return strings.HasPrefix(name, prefix)
		})
		if !hasSettingPrefix(name) || isProperty || slices.Contains(known, name) || strings.TrimSpace(env[variable]) == "" || isServiceLink(env, variable) || isReferenced(env, variable) {
			continue
		}
		nearest := slices.MinFunc(known, func(a, b string) int {
			return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
		})
		if unsafeToIgnore.MatchString(name) {
			problems = append(problems, fmt.Errorf("%s: no such setting, and it is not safe to ignore; the nearest is %s", variable, nearest))
		} else {
			s.warn("%s is not a setting and is ignored; the nearest is %s", variable, nearest)
		}
	}
	return problems
}

var serviceLink = regexp.MustCompile(`^(.+?)_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT(_\d+_.+)?)$`)

// isServiceLink reports whether Kubernetes made the variable, for a Service
// with a name such as schema-registry or filter-api.
func isServiceLink(env map[string]string, variable string) bool {
	match := serviceLink.FindStringSubmatch(variable)
	return match != nil && env[match[1]+"_SERVICE_HOST"] != ""
}

// isReferenced reports whether any variable refers to this one as ${NAME}.
func isReferenced(env map[string]string, variable string) bool {
	for _, value := range env {
		if strings.Contains(value, "${"+variable+"}") {
			return true
		}
	}
	return false
}
