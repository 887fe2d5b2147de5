package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/firehose/firehose/internal/app/demo"
)

const (
	demoOrders = 300
	// demoInterval is the time between orders with --keep.
	demoInterval = 200 * time.Millisecond
)

func declareDemo(flags *flag.FlagSet) func() error {
	keep := flags.Bool("keep", false, "Stay up, with more orders coming, and print the addresses of the broker and the status page.")
	return func() error { return runDemo(*keep) }
}

func runDemo(keep bool) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	servers, err := demo.Start(ctx, os.Stdout)
	if err != nil {
		return err
	}
	defer servers.Close()
	os.Clearenv() // so that the demo does not use the user's proxy or trace collector
	env := demoSettings(servers, keep)
	if err := servers.Produce(ctx, demoOrders); err != nil {
		return err
	}
	options, loadErr := loadOptions(env)
	options.AdminListening = func(address string) {
		fmt.Printf("The broker is at %s, and the status page at http://%s/status. Stop with Ctrl-C.\n\n", servers.Broker, address)
	}
	w, err := build(options, loadErr)
	if err != nil {
		return err
	}
	var producing sync.WaitGroup
	producing.Go(func() {
		for keep && servers.Produce(ctx, 1) == nil {
			time.Sleep(demoInterval)
		}
	})
	err = runUntilSignal(w)
	cancel()
	producing.Wait()

	c, seen := w.State().Balance(), servers.Counts()
	fmt.Printf("  ...\n\nThe endpoint refused %d of %d requests. It got %d orders: %d twice, and %d out of their customer's order.\n",
		seen.Refused, seen.Requests, seen.Orders+seen.OutOfOrder, seen.Duplicates, seen.OutOfOrder)
	fmt.Printf("The worker's balance: %d consumed = %d delivered + %d filtered + %d skipped + %d dead-lettered + %d dropped + %d abandoned + %d in flight.\n",
		c.Consumed, c.Delivered, c.Filtered, c.Skipped, c.DeadLettered, c.Dropped, c.Abandoned, c.InFlight)
	if err == nil && !keep && seen.Orders != demoOrders {
		return fmt.Errorf("only %d of %d orders arrived in order", seen.Orders, demoOrders)
	}
	return err
}

// demoSettings returns the demo's settings, and prints those that a user would write.
func demoSettings(servers *demo.Servers, keep bool) environment {
	env := environment{
		"APPLICATION_DRAIN_ENABLE": fmt.Sprint(!keep), "APPLICATION_ADMIN_ADDRESS": "off", "METRIC_STATSD_ENABLE": "false", "LOG_LEVEL": "error",
	}
	if keep {
		env["APPLICATION_ADMIN_ADDRESS"] = "127.0.0.1:0"
	}
	fmt.Printf("A worker sends %d protobuf orders from an embedded broker to a flaky endpoint. Its settings:\n\n", demoOrders)
	for _, setting := range servers.Settings() {
		fmt.Printf("  %s=%s\n", setting[0], setting[1])
		env[setting[0]] = setting[1]
	}
	fmt.Println()
	return env
}
