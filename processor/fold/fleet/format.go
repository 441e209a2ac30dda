package fleet

// formatVersion covers totals, days of spend and the fold's stored subjects.
const formatVersion = 3

const (
	minuteMillis = 60 * 1000
	hourMillis   = 60 * minuteMillis
	dayMillis    = 24 * hourMillis
)
