package kafkaclient

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestJAASAsPeopleWriteIt(t *testing.T) {
	// M stands for the module's class.
	for name, text := range map[string]string{
		"plain":              `M required username="ann" password="a b;c";`,
		"single quotes":      `M required username='ann' password='a b;c';`,
		"bare word":          `M required username=ann password="a b;c";`,
		"spaces":             "  M\tREQUIRED  username = \"ann\"\u00a0password= \"a b;c\" ; \r\n",
		"no semicolon":       `M required username="ann" password="a b;c"`,
		"lines":              "\ufeffM required\r\n  username=\"ann\"\r\n  password=\"a b;c\";\r\n",
		"continued lines":    "M required \\\n  username=\"ann\" \\\r\n  password=\"a b;c\";",
		"with its name":      `sasl.jaas.config=M required username="ann" password="a b;c";`,
		"in single quotes":   `'M required username="ann" password="a b;c";'`,
		"in double quotes":   `"M required username='ann' password='a b;c';"`,
		"quotes in quotes":   `"M required username="ann" password="a b;c";"`,
		"quoted for a shell": `"M required username=\"ann\" password=\"a b;c\";"`,
		"escaped in vain":    `M required username=\"ann\" password=\"a b;c\";`,
		"comments":           "/* prod */ M required // ours\n username=\"ann\" password=\"a b;c\";",
		"a whole file": `Client { zookeeper.Login required username="zoo" password="keeper"; };
			KafkaClient {
				M required
				username="ann"
				password="a b;c";
			};`,
	} {
		entry, err := parseJAAS(strings.Replace(text, "M", scramModule, 1))
		if want := (props{"username": "ann", "password": "a b;c"}); err != nil || entry.module != scramModule || !maps.Equal(entry.options, want) {
			t.Errorf("%s: got %v, %v", name, entry, err)
		}
	}
}

func TestAnyQuotedPasswordSurvives(t *testing.T) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringOf(rapid.RuneFrom([]rune("ab1 \t\r\n\"'\\;={}/*$%#é“"))).Draw(t, "password")
		line := `M required password="` + escape(password) + `";`
		for _, text := range []string{line, `"` + escape(line) + `"`, "KafkaClient { " + line + " };"} {
			if entry, err := parseJAAS(text); err != nil || entry.options["password"] != password {
				t.Fatalf("%s gave %q, %v", text, entry.options["password"], err)
			}
		}
	})
}

func TestJAASEscapesAreJavas(t *testing.T) {
	entry := must(parseJAAS(`M required password="\101\t\q\\";`))
	if got := entry.options["password"]; got != "A\tq\\" {
		t.Errorf("got %q", got)
	}
}

func TestBadJAASIsExplainedWithoutItsText(t *testing.T) {
	for text, cause := range map[string]string{
		`M required password="hunter2;`:                    "not closed",
		`M required password=hunter2!x;`:                   "needs straight quotes",
		`M required password=“hunter2”;`:                   "needs straight quotes",
		`M required password=hunter2;x;`:                   "follows the semicolon",
		`M required password={hunter2};`:                   "braces needs quotes",
		`M required a="b"; M required password="hunter2";`: "only one login module",
		`M password="hunter2";`:                            "the word required",
		`hunter2`:                                          "the word required",
		`;`:                                                "the word required",
		`M required a="b" password "hunter2";`:             "option 2",
		`KafkaServer { M required password="hunter2"; };`:  "KafkaClient",
		`KafkaClient { M required password="hunter2";`:     "KafkaClient",
	} {
		_, err := parseJAAS(text)
		wantError(t, err, cause)
	}
}
