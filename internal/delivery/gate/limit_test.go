package gate

import "testing"

func TestRefusalNeverRaisesTheLimit(t *testing.T) {
	const requests = 32
	l := limit{value: requests, most: requests}
	for number := 1; number <= requests; number++ {
		before, hasRetryAfter := l.value, number%10 == 1
		l.refused(Request{number: int64(number), concurrent: number}, requests, hasRetryAfter)
		if l.value > before {
			t.Errorf("refusal %d raises the limit from %.1f to %.1f", number, before, l.value)
		}
	}
}
