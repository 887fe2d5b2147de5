package httpclient

import "testing"

func TestRedactKeepsOnlyWhatCannotBeAToken(t *testing.T) {
	for address, want := range map[string]string{
		"https://hooks.test/services/T01AB/B02CD/XXXXXXXXXXXXXXXXXXXXXXXX": "https://hooks.test/services/***/***/***",
		"https://chat.test/api/webhooks/123456789012345678/aB-3_x?wait=1":  "https://chat.test/api/webhooks/***/***?wait=***",
		"https://bot.test/bot12:AAH/sendMessage":                           "https://bot.test/***/sendMessage",
		"http://ann:p/w@api.test:80/v1beta1/order-events/42/_bulk/#top":    "http://api.test:80/v1beta1/order-events/42/_bulk/",
		"api.test:80/t0ken?dG9rZW4=&flag":                                  "api.test:80/***?***&***",
		"/moved/my-secret":                                                 "/moved/***",
	} {
		if got := Redact(address); got != want {
			t.Errorf("%s gave %s", address, got)
		}
	}
}
