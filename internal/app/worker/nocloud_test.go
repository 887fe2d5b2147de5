package worker

import _ "github.com/firehose/firehose/internal/testing/nocloud"
