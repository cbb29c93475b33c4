package limiter

import (
	"testing"
	"time"
)

func TestABucketEmptiesAndRefills(t *testing.T) {
	now := time.Unix(0, 0)
	l := New(1, 1)
	l.now = func() time.Time { return now }
	if !l.Allow("a") || l.Allow("a") {
		t.Fatal("want exactly one event in a burst")
	}
	now = now.Add(time.Second)
	if !l.Allow("a") {
		t.Fatal("want a token after a second")
	}
}
