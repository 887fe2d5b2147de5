package blobstore

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// GCSOptions locate a bucket in Google Cloud Storage.
type GCSOptions struct {
	Bucket string
	// Project, if set, is billed for the requests.
	Project string
	// Endpoint, if set, replaces https://storage.googleapis.com.
	Endpoint string
}

// NewGCS returns a bucket without using the network. The transport must add an access token.
func NewGCS(options GCSOptions, transport http.RoundTripper, retry Retry) *Bucket {
	// Google's own tools take an endpoint with the path of the API, so users may have that form.
	endpoint := strings.TrimSuffix(strings.TrimRight(cmp.Or(options.Endpoint, "https://storage.googleapis.com"), "/"), "/storage/v1")
	objects := "/storage/v1/b/" + url.PathEscape(options.Bucket) + "/o"
	return &Bucket{URL: "gs://" + options.Bucket, Retry: retry, transport: transport,
		api: gcs{objects: endpoint + objects, uploads: endpoint + "/upload" + objects, project: options.Project}}
}

type gcs struct{ objects, uploads, project string }

// create never replaces an object, because that needs the right to delete it. So if an attempt is
// stored and its answer is lost, the next one gets the status 412.
func (g gcs) create(name string, content []byte) request {
	address := g.uploads + query("uploadType", "media", "name", name, "ifGenerationMatch", "0", "userProject", g.project)
	return request{http.MethodPost, address, http.Header{"Content-Type": {"application/octet-stream"}, "X-Goog-Hash": {"md5=" + checksum(content)}}, content}
}

// gcsReply has the members of an object's description, and of an error.
type gcsReply struct {
	Name  string
	Error struct {
		Message string
		Errors  []struct{ Reason string }
	}
}

func (gcs) confirmsCreation(name string, r response) bool {
	var reply gcsReply
	if json.Unmarshal(r.body, &reply) != nil {
		return false
	}
	// An organisation's policy can refuse a write with 412 too, but gives another reason.
	exists := r.status == http.StatusPreconditionFailed && len(reply.Error.Errors) == 1 && reply.Error.Errors[0].Reason == "conditionNotMet"
	return exists || r.status == http.StatusOK && reply.Name == name
}

func (g gcs) get(name string) request {
	return request{method: http.MethodGet, url: g.objects + "/" + url.PathEscape(name) + query("alt", "media", "userProject", g.project)}
}

func (g gcs) list(prefix, delimiter, page string) request {
	return request{method: http.MethodGet, url: g.objects + query("prefix", prefix, "delimiter", delimiter, "pageToken", page,
		"fields", "items(name,size,timeCreated),prefixes,nextPageToken", "userProject", g.project)}
}

func (gcs) parseListing(body []byte) (listing Listing, next string, err error) {
	var page struct {
		Items []struct {
			Name        string
			Size        int64 `json:",string"`
			TimeCreated time.Time
		}
		Prefixes      []string
		NextPageToken string
	}
	if err := json.Unmarshal(body, &page); err != nil {
		return listing, "", err
	}
	for _, o := range page.Items {
		listing.Objects = append(listing.Objects, Object{Name: o.Name, Size: o.Size, Created: o.TimeCreated})
	}
	listing.Folders = page.Prefixes
	return listing, page.NextPageToken, nil
}

func (gcs) explain(body []byte) string {
	var reply gcsReply
	if json.Unmarshal(body, &reply) != nil {
		return ""
	}
	return reply.Error.Message
}
