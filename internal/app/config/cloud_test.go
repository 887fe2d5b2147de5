package config

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"
)

func loadWithS3(change map[string]string) (*Settings, error) {
	env := map[string]string{
		"SOURCE_KAFKA_BROKERS": "broker:9092", "SOURCE_KAFKA_TOPIC": "orders", "SOURCE_KAFKA_CONSUMER_GROUP_ID": "g", "SINK_TYPE": "http", "SINK_HTTP_SERVICE_URL": "http://api/",
		"DLQ_SINK_ENABLE": "true", "DLQ_WRITER_TYPE": "BLOB_STORAGE", "DLQ_BLOB_STORAGE_TYPE": "S3", "DLQ_S3_BUCKET_NAME": "letters",
	}
	maps.Copy(env, change)
	s, _, err := Load(env)
	return s, err
}

func TestTimeZonesHaveJavasSpellings(t *testing.T) {
	for text, want := range map[string]string{
		"UTC": "+00:00", "z": "+00:00", "GMT": "+00:00", "Asia/Jakarta": "+07:00", " america/new_york ": "-05:00", "JST": "+09:00", "PST": "-08:00", "EST": "-05:00",
		"+05:30": "+05:30", "-0800": "-08:00", "+7": "+07:00", "UTC+9": "+09:00", "gmt -03:30": "-03:30", "UT+01:00:00": "+01:00", "Etc/GMT+5": "-05:00", "cet": "+01:00",
		"Local": "", "Asia/Nowhere": "", "+19": "", "+05:60": "", "7": "",
	} {
		s, err := loadWithS3(map[string]string{"DLQ_BLOB_FILE_PARTITION_TIMEZONE": text})
		if got := time.Date(2026, 1, 15, 0, 0, 0, 0, time.UTC).In(s.DLQ.Blob.Zone.Location).Format("-07:00"); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%q: got %s and %v, want %q", text, got, err, want)
		}
	}
}

func TestMistakesInCloudSettingsAreNamed(t *testing.T) {
	for want, change := range map[string]map[string]string{
		"DLQ_S3_ENDPOINT to https://s3.oss-REGION":       {"DLQ_BLOB_STORAGE_TYPE": "oss"},
		"DLQ_S3_ENDPOINT to https://cos.REGION":          {"DLQ_BLOB_STORAGE_TYPE": "COS"},
		"DLQ_GCS_BUCKET_NAME: is required":               {"DLQ_BLOB_STORAGE_TYPE": ""},
		"DLQ_S3_BUCKET_NAME: must be only":               {"DLQ_S3_BUCKET_NAME": "s3://letters/dlq"},
		"DLQ_S3_REGION: must be a region":                {"DLQ_S3_REGION": "other.host/"},
		"DLQ_S3_ENDPOINT: must have no credentials":      {"DLQ_S3_ENDPOINT": "http://a:b@store"},
		"has no effect without DLQ_S3_SECRET_KEY":        {"DLQ_S3_ACCESS_KEY": "id"},
		"DLQ_GCS_BUCKET_NAME has no effect, because DLQ": {"DLQ_GCS_BUCKET_NAME": "letters"},
		"SINK_HTTP_AUTH_HEADER: is required":             {"SINK_HTTP_AUTH_TYPE": "header", "SINK_HTTP_AUTH_TOKEN": "t"},
		"must be only a header's name":                   {"SINK_HTTP_AUTH_TYPE": "header", "SINK_HTTP_AUTH_HEADER": "X-Key: t"},
		"the X-Key header in SINK_HTTP_HEADERS":          {"SINK_HTTP_AUTH_TYPE": "header", "SINK_HTTP_AUTH_HEADER": "X-Key", "SINK_HTTP_HEADERS": "x-key:1"},
		"SINK_HTTP_AUTH_AWS_SERVICE: is required":        {"SINK_HTTP_AUTH_TYPE": "AWS"},
		"SINK_HTTP_AUTH_GCP_AUDIENCE: is required":       {"SINK_HTTP_AUTH_TYPE": "gcp"},
		"no effect without SINK_HTTP_AUTH_TYPE=aws":      {"SINK_HTTP_AUTH_AWS_REGION": "eu-west-1"},
	} {
		if s, err := loadWithS3(change); !strings.Contains(fmt.Sprint(err, s.Warnings), want) {
			t.Errorf("got %v and the warnings %q, want %q", err, s.Warnings, want)
		}
	}
}

func TestSettingsOfAnUnusedBlobDLQOnlyWarn(t *testing.T) {
	s, err := loadWithS3(map[string]string{"DLQ_WRITER_TYPE": "LOG", "DLQ_BLOB_STORAGE_TYPE": "OSS"})
	if err != nil || !strings.Contains(fmt.Sprint(s.Warnings), "DLQ_BLOB_STORAGE_TYPE, DLQ_S3_BUCKET_NAME have no effect") {
		t.Errorf("got %v and the warnings %q", err, s.Warnings)
	}
}

func TestMSKRegionComesFromTheBrokersNames(t *testing.T) {
	for _, c := range []struct{ broker, mechanism, given, want string }{
		{"SASL_SSL://b-1.orders.abc.c2.kafka.eu-west-1.amazonaws.com:9098", "aws_msk_iam", "", "eu-west-1"},
		{"boot-abc.c1.kafka-serverless.us-east-2.amazonaws.com:9098", "OAUTHBEARER", "", "us-east-2"},
		{"b-1.orders.abc.c2.kafka.eu-west-1.amazonaws.com:9098", "AWS_MSK_IAM", "us-east-1", "us-east-1"},
		{"b-1.orders.abc.c2.kafka.eu-west-1.amazonaws.com:9096", "SCRAM-SHA-512", "", ""},
		{"broker:9098", "AWS_MSK_IAM", "", ""},
	} {
		s, err := loadWithS3(map[string]string{"SOURCE_KAFKA_BROKERS": c.broker, ConsumerPrefix + "SASL_MECHANISM": c.mechanism, ConsumerPrefix + "SASL_AWS_REGION": c.given})
		if got := s.ConsumerProperties["SASL_AWS_REGION"]; err != nil || got != c.want {
			t.Errorf("%+v: got %q and %v", c, got, err)
		}
	}
}
