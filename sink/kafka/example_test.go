package kafkasink_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/record"
	kafkasink "github.com/firehose/firehose/sink/kafka"
	"github.com/firehose/firehose/template"
)

// This example writes a JSON record to a topic, with one of its fields as the key.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	// kfake is a Kafka broker that runs inside this process.
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	key, err := template.Compile(template.Spec{Key: "$.customer", Format: template.FormatNone}, template.Input{JSON: true})
	if err != nil {
		log.Fatal(err)
	}
	sink := kafkasink.New(cluster.ListenAddrs(), "orders", nil)
	defer sink.Close()
	render := sink.Renderer(key, nil)

	r := &record.Rendered{Record: record.Record{Value: []byte(`{"number":7,"customer":"ann"}`)}}
	if err := render(r); err != nil {
		log.Fatal(err)
	}
	if _, err := sink.Send(ctx, []*record.Rendered{r}); err != nil {
		log.Fatal(err)
	}

	consumer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics("orders"))
	if err != nil {
		log.Fatal(err)
	}
	defer consumer.Close()
	for _, stored := range consumer.PollFetches(ctx).Records() {
		fmt.Printf("%s: %s\n", stored.Key, stored.Value)
	}
	// Output: ann: {"number":7,"customer":"ann"}
}
