package kafkaclient

import (
	"maps"
	"slices"
	"strings"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"github.com/firehose/firehose/auth"
)

var (
	saslMechanism = Property{Name: "SASL_MECHANISM", Default: "GSSAPI",
		Meaning: "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM or GSSAPI, which is Kerberos"}
	jaasConfig = Property{Name: "SASL_JAAS_CONFIG", Secret: true,
		Meaning: "The login module and its options, in the Java client's syntax. It may also be the text of a JAAS file that has a KafkaClient section. If it is read from a file and the mechanism is PLAIN or GSSAPI, a change takes effect only after a restart"}
	loginHandler = Property{Name: "SASL_LOGIN_CALLBACK_HANDLER_CLASS",
		Meaning: "MSK's IAMOAuthBearerLoginCallbackHandler selects the IAM login. The class names of Kafka's and Strimzi's OAuth handlers are accepted but not needed, and any other class is refused"}
	clientHandler = Property{Name: "SASL_CLIENT_CALLBACK_HANDLER_CLASS",
		Meaning: "The class names of MSK's IAM handlers select the IAM login, and any other class is refused"}

	saslProperties = slices.Concat([]Property{saslMechanism, jaasConfig, loginHandler, clientHandler, awsRegion}, kerberosProperties)
)

const (
	kafkaSecurity = "org.apache.kafka.common.security"
	plainModule   = kafkaSecurity + ".plain.PlainLoginModule"
	scramModule   = kafkaSecurity + ".scram.ScramLoginModule"
	oauthModule   = kafkaSecurity + ".oauthbearer.OAuthBearerLoginModule"
)

// builtInHandlers are accepted, because this package does everything that they do.
var builtInHandlers = []string{
	kafkaSecurity + ".oauthbearer.OAuthBearerLoginCallbackHandler",
	kafkaSecurity + ".oauthbearer.secured.OAuthBearerLoginCallbackHandler",
	"io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler",
}

func applySASL(r *reader, config *sarama.Config) {
	sasl := &config.Net.SASL
	sasl.Enable = true
	sasl.Mechanism = sarama.SASLMechanism(strings.ToUpper(r.text(saslMechanism)))
	checkHandler(r, loginHandler, slices.Concat(builtInHandlers, mskHandlers))
	checkHandler(r, clientHandler, mskHandlers)
	if sasl.Mechanism == mskMechanism {
		sasl.Mechanism = sarama.SASLTypeOAuth
	}
	if sasl.Mechanism != sarama.SASLTypeGSSAPI {
		warnUnused(r, kerberosProperties, "the mechanism is not GSSAPI")
	}
	if !usesIAM(r) {
		warnUnused(r, []Property{awsRegion}, "the login is not with IAM")
	} else if sasl.Mechanism != sarama.SASLTypeOAuth {
		r.refuse(saslMechanism, "must be %s or OAUTHBEARER with MSK's callback handler", mskMechanism)
		return
	}

	jaas := r.secret(jaasConfig)
	if r.isSet(jaasConfig) && !jaas.IsSet() {
		return // The file is unreadable, which has been reported.
	}
	switch sasl.Mechanism {
	case sarama.SASLTypeOAuth:
		sasl.TokenProvider = newTokenProvider(r, jaas)
		return
	case sarama.SASLTypePlaintext:
		sasl.User, sasl.Password = readPassword(r, jaas.Reveal())
	case sarama.SASLTypeSCRAMSHA256, sarama.SASLTypeSCRAMSHA512:
		sasl.User, sasl.Password = readPassword(r, jaas.Reveal())
		hash := scram.SHA512
		if sasl.Mechanism == sarama.SASLTypeSCRAMSHA256 {
			hash = scram.SHA256
		}
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramLogin{hash: hash, jaas: jaas} }
	case sarama.SASLTypeGSSAPI:
		if entry, _ := parseJAAS(jaas.Reveal()); !r.isSet(saslMechanism) && !isModule(entry.module, kerberosModule) {
			r.refuse(saslMechanism, "required, unless the login is with Kerberos: Java's default is GSSAPI")
			return
		}
		sasl.GSSAPI = readKerberos(r, jaas.Reveal())
	default:
		r.refuse(saslMechanism, "must be one of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, %s, GSSAPI", mskMechanism)
	}
	warnUnused(r, oauthProperties, "the mechanism is not OAUTHBEARER")
}

func checkHandler(r *reader, handler Property, accepted []string) {
	if r.isSet(handler) && !containsFold(accepted, r.text(handler)) {
		r.refuse(handler, "%s; must be unset or one of %s", noJavaClasses, strings.Join(accepted, ", "))
	}
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// isModule reports whether a name is that of the login module, with or without its package.
func isModule(name, module string) bool {
	return strings.EqualFold(module, name) || strings.EqualFold(module[strings.LastIndex(module, ".")+1:], name)
}

// readOptions returns the options of a JAAS line for one of the modules, or nil after a problem.
func readOptions(r *reader, jaas string, modules ...string) map[string]string {
	entry, err := parseJAAS(jaas)
	if err != nil {
		r.refuse(jaasConfig, `%w; the form is: %s required name="value";`, err, modules[0])
		return nil
	}
	for _, module := range modules {
		if isModule(entry.module, module) {
			return entry.options
		}
	}
	r.refuse(jaasConfig, "with this mechanism the login module must be %s; other %s", strings.Join(modules, " or "), noJavaClasses)
	return nil
}

func readPassword(r *reader, jaas string) (user, password string) {
	if jaas == "" {
		r.refuse(jaasConfig, `required with this mechanism, as: %s required username="..." password="...";`, scramModule)
		return "", ""
	}
	// Java accepts either module with either mechanism.
	options := readOptions(r, jaas, scramModule, plainModule)
	if options == nil {
		return "", ""
	}
	user, password = take(options, "username"), take(options, "password")
	if user == "" || password == "" {
		r.refuse(jaasConfig, "needs the options username and password")
	}
	if strings.EqualFold(take(options, "tokenauth"), "true") {
		r.refuse(jaasConfig, "delegation tokens (tokenauth) are not supported; use a SCRAM user")
	}
	warnOfUnusedOptions(r, options)
	return user, password
}

// take removes the named options, and returns the first that has a value.
func take(options map[string]string, names ...string) (value string) {
	for _, name := range names {
		if value == "" {
			value = options[name]
		}
		delete(options, name)
	}
	return value
}

func warnOfUnusedOptions(r *reader, options map[string]string) {
	if len(options) > 0 {
		r.warn(jaasConfig, "these options have no effect: %s", strings.Join(slices.Sorted(maps.Keys(options)), ", "))
	}
}

// scramLogin is one SCRAM exchange.
type scramLogin struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
	jaas auth.Secret
}

// Begin uses the credentials in the current JAAS line. If that line is invalid, it uses those that
// were read at start.
func (s *scramLogin) Begin(user, password, authorizationID string) error {
	var r reader
	if newUser, newPassword := readPassword(&r, s.jaas.Reveal()); len(r.problems) == 0 {
		user, password = newUser, newPassword
	}
	// Kafka hashes the password as it is, without SASLprep.
	client, err := s.hash.NewClientUnprepped(user, password, authorizationID)
	if err != nil {
		return err
	}
	s.ClientConversation = client.NewConversation()
	return nil
}
