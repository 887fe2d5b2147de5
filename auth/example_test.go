package auth_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/firehose/firehose/auth"
)

// This example sends a token to a server. Printing the token shows only a mask.
func Example() {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("the server got:", r.Header.Get("Authorization"))
	}))
	defer server.Close()

	token := auth.NewSecret("s3cret")
	fmt.Println("the log shows:", token)

	client := http.Client{Transport: auth.Bearer(nil, token)}
	response, err := client.Get(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	// Output:
	// the log shows: ***
	// the server got: Bearer s3cret
}

// This example sends two requests with one OAuth2 token.
func ExampleTokens_RoundTripper() {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("a token for", r.FormValue("client_id"))
		fmt.Fprint(w, `{"access_token":"abc","expires_in":3600}`)
	}))
	defer issuer.Close()
	api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(r.URL, r.Header.Get("Authorization"))
	}))
	defer api.Close()

	tokens := auth.NewTokens(auth.OAuth2{TokenURL: issuer.URL, ClientID: "worker", ClientSecret: auth.NewSecret("s3cret")})
	client := http.Client{Transport: tokens.RoundTripper(nil)}
	for _, path := range []string{"/orders/1", "/orders/2"} {
		response, err := client.Get(api.URL + path)
		if err != nil {
			log.Fatal(err)
		}
		response.Body.Close()
	}
	// Output:
	// a token for worker
	// /orders/1 Bearer abc
	// /orders/2 Bearer abc
}
