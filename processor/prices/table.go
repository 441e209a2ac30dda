package prices

import (
	"cmp"

	"github.com/doomstop/doomstop/events"
)

// perMillion takes thousandths of a dollar. A cache price of 0 means the input price.
func perMillion(input, output, cacheRead, cacheWrite events.Money) Price {
	const unit = events.Dollar / 1000
	return Price{input * unit, output * unit, cmp.Or(cacheRead, input) * unit, cmp.Or(cacheWrite, input) * unit}
}

// builtInPrices holds the vendors' base-tier list prices on 2026-08-21, by PlainModel.
func builtInPrices() map[string]Price {
	return map[string]Price{
		"claude-3-5-haiku":       perMillion(800, 4000, 80, 1000),
		"claude-3-5-sonnet":      perMillion(3000, 15000, 300, 3750),
		"claude-3-7-sonnet":      perMillion(3000, 15000, 300, 3750),
		"claude-haiku-4-5":       perMillion(1000, 5000, 100, 1250),
		"claude-sonnet-4":        perMillion(3000, 15000, 300, 3750),
		"claude-sonnet-4-5":      perMillion(3000, 15000, 300, 3750),
		"claude-sonnet-4-6":      perMillion(3000, 15000, 300, 3750),
		"claude-sonnet-5":        perMillion(3000, 15000, 300, 3750),
		"claude-opus-4":          perMillion(15000, 75000, 1500, 18750),
		"claude-opus-4-1":        perMillion(15000, 75000, 1500, 18750),
		"claude-opus-4-5":        perMillion(5000, 25000, 500, 6250),
		"claude-opus-4-6":        perMillion(5000, 25000, 500, 6250),
		"claude-opus-4-7":        perMillion(5000, 25000, 500, 6250),
		"claude-opus-4-8":        perMillion(5000, 25000, 500, 6250),
		"claude-opus-5":          perMillion(5000, 25000, 500, 6250),
		"claude-fable-5":         perMillion(10000, 50000, 1000, 12500),
		"deepseek-chat":          perMillion(135, 550, 35, 0),
		"deepseek-reasoner":      perMillion(135, 550, 35, 0),
		"gemini-2-0-flash":       perMillion(100, 400, 25, 0),
		"gemini-2-5-flash":       perMillion(300, 2500, 30, 0),
		"gemini-2-5-flash-lite":  perMillion(100, 400, 10, 0),
		"gemini-2-5-pro":         perMillion(1250, 10000, 125, 0),
		"gemini-3-flash-preview": perMillion(500, 3000, 50, 0),
		"gemini-3-pro-preview":   perMillion(2000, 12000, 200, 0),
		"gemini-3-1-flash-lite":  perMillion(250, 1500, 25, 0),
		"gemini-3-1-pro-preview": perMillion(2000, 12000, 200, 0),
		"gemini-3-5-flash":       perMillion(1500, 9000, 150, 0),
		"gemini-3-6-flash":       perMillion(1500, 7500, 150, 0),
		"gemini-3-7-flash":       perMillion(1500, 7500, 150, 0),
		"gpt-3-5-turbo":          perMillion(500, 1500, 0, 0),
		"gpt-4":                  perMillion(30000, 60000, 0, 0),
		"gpt-4-turbo":            perMillion(10000, 30000, 0, 0),
		"gpt-4o":                 perMillion(2500, 10000, 1250, 0),
		"gpt-4o-mini":            perMillion(150, 600, 75, 0),
		"gpt-4-1":                perMillion(2000, 8000, 500, 0),
		"gpt-4-1-mini":           perMillion(400, 1600, 100, 0),
		"gpt-4-1-nano":           perMillion(100, 400, 25, 0),
		"gpt-5":                  perMillion(1250, 10000, 125, 0),
		"gpt-5-mini":             perMillion(250, 2000, 25, 0),
		"gpt-5-nano":             perMillion(50, 400, 5, 0),
		"gpt-5-pro":              perMillion(15000, 120000, 0, 0),
		"gpt-5-1":                perMillion(1250, 10000, 125, 0),
		"gpt-5-2":                perMillion(1750, 14000, 175, 0),
		"gpt-5-2-pro":            perMillion(21000, 168000, 0, 0),
		"gpt-5-3":                perMillion(1750, 14000, 175, 0),
		"gpt-5-3-codex":          perMillion(1750, 14000, 175, 0),
		"gpt-5-4":                perMillion(2500, 15000, 250, 0),
		"gpt-5-4-mini":           perMillion(750, 4500, 75, 0),
		"gpt-5-4-nano":           perMillion(200, 1250, 20, 0),
		"gpt-5-4-pro":            perMillion(30000, 180000, 0, 0),
		"gpt-5-5":                perMillion(5000, 30000, 500, 0),
		"gpt-5-5-pro":            perMillion(30000, 180000, 0, 0),
		"gpt-5-6-luna":           perMillion(200, 1200, 20, 250),
		"gpt-5-6-sol":            perMillion(5000, 30000, 500, 6250),
		"gpt-5-6-terra":          perMillion(2000, 12000, 200, 2500),
		"o1":                     perMillion(15000, 60000, 7500, 0),
		"o1-pro":                 perMillion(150000, 600000, 0, 0),
		"o3":                     perMillion(2000, 8000, 500, 0),
		"o3-mini":                perMillion(1100, 4400, 550, 0),
		"o3-pro":                 perMillion(20000, 80000, 0, 0),
		"o4-mini":                perMillion(1100, 4400, 275, 0),
		"grok-4-3":               perMillion(1250, 2500, 200, 0),
		"grok-4-5":               perMillion(2000, 6000, 500, 0),
		"grok-code-fast-1":       perMillion(200, 1500, 20, 0),
		"codestral":              perMillion(300, 900, 0, 0),
		"mistral-large":          perMillion(2000, 6000, 0, 0),
		"mistral-medium-3":       perMillion(400, 2000, 0, 0),
	}
}
