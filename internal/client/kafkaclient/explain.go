package kafkaclient

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"github.com/IBM/sarama"
	"github.com/jcmturner/gokrb5/v8/krberror"

	"github.com/firehose/firehose/internal/client/legacytls"
)

// Explain wraps an error from sarama with advice on what to check. If there is no advice for the
// error, or it already has some, it is returned unchanged.
func Explain(err error) error {
	if err == nil || has[explained](err) {
		return err
	}
	if quotesKeytab(err) {
		return errIncompleteKeytab
	}
	if advice := adviceFor(err); advice != "" {
		return explained{err, advice}
	}
	return err
}

type explained struct {
	cause  error
	advice string
}

func (e explained) Error() string { return fmt.Sprintf("%v (%s)", e.cause, e.advice) }
func (e explained) Unwrap() error { return e.cause }

func has[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}

var adviceByError = []struct {
	err    error
	advice string
}{
	{sarama.ErrSASLAuthenticationFailed, "check the credentials in SASL_JAAS_CONFIG, and that they were made for this SASL_MECHANISM"},
	{sarama.ErrUnsupportedSASLMechanism, "set SASL_MECHANISM to one that this listener enables"},
	{sarama.ErrIllegalSASLState, "this listener does not seem to use SASL: check the port and SECURITY_PROTOCOL"},
	{sarama.ErrTopicAuthorizationFailed, "this client's principal needs Describe on the topic, and Read to consume or Write to produce"},
	{sarama.ErrGroupAuthorizationFailed, "this client's principal needs Read on the consumer group"},
	{sarama.ErrClusterAuthorizationFailed, "before Kafka 2.8 a producer needs IdempotentWrite on the cluster, or ENABLE_IDEMPOTENCE=false"},
	{sarama.ErrUnknownTopicOrPartition, "check the topic's name, and create it if need be: topics are not created on sight"},
	{sarama.ErrInconsistentGroupProtocol, "PARTITION_ASSIGNMENT_STRATEGY must share an assignor with the group's other members"},
	{sarama.ErrInvalidSessionTimeout, "SESSION_TIMEOUT_MS must lie between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms"},
	{sarama.ErrFencedInstancedId, "another worker has the same GROUP_INSTANCE_ID"},
	{sarama.ErrMessageSizeTooLarge, "raise the topic's max.message.bytes"},
	{sarama.ErrMessageSetSizeTooLarge, "raise the topic's segment.bytes"},
	{sarama.ErrInvalidRecord, "a topic with cleanup.policy=compact takes no record without a key"},
	{sarama.ErrNotEnoughReplicas, "fewer replicas are in sync than the topic's min.insync.replicas"},
	{ErrBatchTooLarge, "the topic's producer must send smaller batches"},
	{syscall.ECONNREFUSED, "nothing listens there: check the broker list, the brokers' advertised.listeners, and that they are up"},
}

func adviceFor(err error) string {
	if noToken, ok := errors.AsType[tokenError](err); ok {
		return noToken.advice
	}
	if has[krberror.Krberror](err) {
		return "check the KDCs in krb5.conf, that the keytab or the ticket cache is current, that the KDC knows SASL_KERBEROS_SERVICE_NAME/host for each broker's host name, and this machine's clock"
	}
	for _, known := range adviceByError {
		if errors.Is(err, known.err) {
			return known.advice
		}
	}
	if wrongHost, ok := errors.AsType[x509.HostnameError](err); ok && legacytls.HasOnlyCommonName(wrongHost.Certificate) {
		return "the broker's certificate has only a common name; to compare that with the host, set SSL_COMMON_NAME_ENABLE=true"
	}
	operation, _ := errors.AsType[*net.OpError](err)
	switch {
	case has[x509.HostnameError](err):
		return "use a name that the broker's certificate has, or set SSL_ENDPOINT_IDENTIFICATION_ALGORITHM empty to skip this check"
	case has[x509.UnknownAuthorityError](err):
		return "give the broker's authority in SSL_TRUSTSTORE_LOCATION or SSL_TRUSTSTORE_CERTIFICATES"
	case has[*tls.CertificateVerificationError](err):
		return "check the dates and uses of the broker's certificate, and this machine's clock"
	case has[tls.RecordHeaderError](err):
		return "this listener does not use TLS: check the port and SECURITY_PROTOCOL"
	case operation != nil && operation.Op == "remote error":
		return "the broker refused the TLS handshake: check that the SSL_KEYSTORE_ settings give a certificate that it trusts, and SSL_ENABLED_PROTOCOLS; if it has only RSA key exchange, list its suite in SSL_CIPHER_SUITES"
	case has[*net.DNSError](err):
		return "check the broker list, and that the names in the brokers' advertised.listeners resolve from here"
	case operation != nil && operation.Op == "dial":
		return "check the broker list, the brokers' advertised.listeners, and any firewall on the way"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET),
		errors.Is(err, syscall.EPIPE), errors.Is(err, sarama.ErrOutOfBrokers):
		return "unless a broker is down or restarting, check that SECURITY_PROTOCOL, the credentials and any client certificate are what this listener expects"
	}
	return ""
}
