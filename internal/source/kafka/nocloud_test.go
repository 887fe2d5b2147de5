package kafka

import _ "github.com/firehose/firehose/internal/testing/nocloud"
