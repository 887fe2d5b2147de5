package kafka

import (
	"errors"
	"time"

	"github.com/IBM/sarama"
)

// slowRefresh is the metadata refresh interval of the data and control clients. It can be long,
// because they also refresh when a request fails.
const slowRefresh = 5 * time.Minute

// clients are a source's connections to the brokers. A broker answers the requests on one connection
// in order, and it can delay a join or a fetch for a long time. So joins and fetches each have their
// own client.
type clients struct {
	// member joins the group, data fetches records, and control sends all other requests.
	member, data, control sarama.Client
	group                 sarama.ConsumerGroup
	reader                sarama.Consumer
}

// open creates the clients. They connect at their first request.
func (c *clients) open(brokers []string, group string, config *sarama.Config) (err error) {
	member, data := *config, *config
	member.Consumer.Offsets.AutoCommit.Enable = false
	member.Consumer.Offsets.Initial = sarama.OffsetNewest // so that the group's own claims have nothing to fetch
	member.ChannelBufferSize = 8
	data.Metadata.RefreshFrequency = slowRefresh
	data.ChannelBufferSize = channelSize
	if c.member, err = sarama.NewClient(brokers, &member); err != nil {
		return err
	}
	if c.data, err = sarama.NewClient(brokers, &data); err != nil {
		return err
	}
	if c.control, err = sarama.NewClient(brokers, &data); err != nil {
		return err
	}
	if c.group, err = sarama.NewConsumerGroupFromClient(group, c.member); err != nil {
		return err
	}
	c.reader, err = c.newReader(data.Consumer.Fetch.Default)
	return err
}

// newReader returns a consumer that fetches fetchBytes of each partition at a time. It shares the data
// client's connections, so it does not need to be closed.
func (c *clients) newReader(fetchBytes int32) (sarama.Consumer, error) {
	config := *c.data.Config()
	config.Consumer.Fetch.Default = fetchBytes
	return sarama.NewConsumerFromClient(readerClient{Client: c.data, control: c.control, config: &config})
}

func (c *clients) close() (err error) {
	for _, client := range []sarama.Client{c.member, c.data, c.control} {
		if client != nil {
			err = errors.Join(err, client.Close())
		}
	}
	return err
}

// readerClient sends a consumer's offset requests through the control client. On the data client's
// connection, each of them would wait until an idle fetch had timed out.
type readerClient struct {
	sarama.Client
	control sarama.Client
	config  *sarama.Config
}

func (r readerClient) Config() *sarama.Config { return r.config }

func (r readerClient) GetOffset(topic string, partition int32, at int64) (int64, error) {
	return r.control.GetOffset(topic, partition, at)
}
