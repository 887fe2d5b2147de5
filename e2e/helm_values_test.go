//go:build helm

package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

func TestChartAcceptsEmptyValuesUnderAnyName(t *testing.T) {
	t.Parallel()
	plain := runTool(t, helmTemplate(t, "java-defaults"))
	for _, set := range []string{
		`kafka_security=null`, `kafka_security={"ssl_config_credential":"","kafka_token_enabled":false,"truststore_password":{}}`,
		`service_account=null`, `firehose.secretConfig={}`, `ofAnotherVersion={"a":[],"b":{"c":""}}`, `firehose.ofAnotherVersion=""`,
		`labels=null`, `podAnnotations=null`, `secrets=null`, `tolerations=null`, `telegraf=null`, `keda.prometheus=null`,
	} {
		equal(t, "the manifests with "+set, runTool(t, helmTemplate(t, "java-defaults", "--set-json", set)), plain)
	}
	contains(t, runTool(t, helmTemplate(t, "java-defaults", "--set", "service_account=orders")), `serviceAccountName: "orders"`)
}

func TestChartRefusesUnsupportedValuesThatAreNotEmpty(t *testing.T) {
	t.Parallel()
	for set, words := range map[string]string{
		`kafka_security={"kafka_token_enabled":true}`:         "kafka_security is not supported; use secrets.files",
		`secretConfig={"TOKEN":"x"}`:                          "secretConfig is not supported; use secrets.env",
		`secretsAsVolumes=[{"name":"a"}]`:                     "secretsAsVolumes is not supported",
		`firehose.volumeMounts=[{"name":"a"}]`:                "use volumeMounts",
		`nodeAffinityMatchExpressions={"a":[{"key":"zone"}]}`: "use affinity",
		`autoscaler.enabled=true`:                             "use keda",
		`firehose.confg={"A":"b"}`:                            "firehose.confg is not a value of this chart",
		`workers.a.kdea.enabled=false`:                        "kdea is not a value of this chart",
		`replicas=0`:                                          "replicas is not a value of this chart",
	} {
		output, err := helmTemplate(t, "java-defaults", "--set-json", set).CombinedOutput()
		if err == nil || !strings.Contains(string(output), words) {
			t.Errorf("%s: %v, without %q in: %.400s", set, err, words, output)
		}
	}
}

// The template that refuses unknown values has its own list of the known ones.
func TestChartRefusesNoValueThatItsSchemaKnows(t *testing.T) {
	t.Parallel()
	type node struct{ Properties map[string]node }
	var schema node
	rig.Must(t, json.Unmarshal([]byte(readFile(t, rig.Path(t, chart+"/values.schema.json"))), &schema))
	_, known, _ := strings.Cut(readFile(t, rig.Path(t, chart+"/templates/_unsupported.tpl")), "$others := omit")
	delete(schema.Properties, "workers") // a worker's values do not include it
	for _, parent := range []node{schema, schema.Properties["firehose"]} {
		for name := range parent.Properties {
			contains(t, known, `"`+name+`"`)
		}
	}
}

func TestKEDAScalesOnlyForLagThatMorePodsWouldLower(t *testing.T) {
	t.Parallel()
	trigger := render(t, "fleet", "--namespace", "shop")["ScaledObject/shop-firehose-webhooks-out"].Spec.Triggers[0].Metadata
	query := trigger["query"]
	delete(trigger, "query")
	equal(t, "the trigger", trigger, map[string]string{"serverAddress": "http://prometheus:9090", "threshold": "10000", "ignoreNullValues": "false"})

	series := func(name, labels, values string) string {
		return fmt.Sprintf(`{series: 'firehose_%s{namespace="shop", app="shop-firehose-webhooks-out", %s}', values: %s}`, name, labels, values)
	}
	lag := func(partition, pod, values string) string {
		return series("partition_lag_without_parked", `partition="`+partition+`", pod="`+pod+`"`, values)
	}
	delivering, stopped := series("records_finished_total", `outcome="delivered"`, "0+100x10"), series("records_finished_total", `outcome="delivered"`, "100x10")
	tests := "tests:\n"
	for name, c := range map[string]struct {
		input []string
		want  string
	}{
		"a dead customer":       {[]string{delivering, lag("0", "a", "40x10"), series("partition_lag", `partition="0"`, "9000000x10")}, "{value: 40}"},
		"a backlog":             {[]string{delivering, lag("0", "a", "15000x10"), lag("1", "a", "3000x10")}, "{value: 18000}"},
		"a rebalance":           {[]string{delivering, lag("0", "a", "500x10"), lag("0", "b", "400x10")}, "{value: 500}"},
		"too few partitions":    {[]string{delivering, lag("0", "a", "900000x10"), lag("1", "b", "900000x10")}, "{value: 20000}"},
		"an outage":             {[]string{stopped, lag("0", "a", "900000x10")}, "{value: 0}"},
		"another worker's pods": {[]string{strings.Replace(delivering, "webhooks-out", "orders", 1), strings.Replace(lag("0", "a", "5x10"), "webhooks-out", "orders", 1)}, ""},
	} {
		tests += fmt.Sprintf("- {name: %q, interval: 1m, input_series: [%s], promql_expr_test: [{expr: %q, eval_time: 10m, exp_samples: [%s]}]}\n",
			name, strings.Join(c.input, ", "), query, c.want)
	}
	runTool(t, exec.CommandContext(t.Context(), "promtool", "test", "rules", writeFile(t, t.TempDir(), "tests.yaml", tests)))
}
