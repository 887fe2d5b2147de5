package httpclient

import (
	"errors"
	"net/url"
	"strings"
)

const mask = "***"

// Redact returns a URL that is safe to log. It removes the user info and the fragment, and masks the
// query's values. It also accepts URLs that do not parse, such as templates.
func Redact(u string) string {
	scheme, rest, found := strings.Cut(u, "://")
	if found && !strings.ContainsAny(scheme, ":/?#@") {
		scheme += "://"
	} else {
		scheme, rest = "", u
	}
	authority := rest
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		authority = rest[:end]
	}
	if _, err := url.Parse("//" + authority); err != nil {
		// The password may contain an unescaped "/", "?" or "#", so treat everything up to the last "@" as secret.
		authority = rest
	}
	rest = rest[strings.LastIndexByte(authority, '@')+1:]

	rest, _, _ = strings.Cut(rest, "#")
	rest, query, _ := strings.Cut(rest, "?")
	if query == "" {
		return scheme + rest
	}
	parameters := strings.Split(query, "&")
	for i, parameter := range parameters {
		parameters[i] = mask
		if name, _, named := strings.Cut(parameter, "="); named {
			parameters[i] = name + "=" + mask
		}
	}
	return scheme + rest + "?" + strings.Join(parameters, "&")
}

// Cause returns a transport error without the URL that *url.Error adds.
func Cause(err error) error {
	for {
		withURL, ok := errors.AsType[*url.Error](err)
		if !ok || withURL.Err == nil {
			return err
		}
		err = withURL.Err
	}
}
