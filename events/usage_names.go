package events

// A measure is one thing that a provider's usage object can report, whatever it calls it.
type measure uint8

const (
	unknownMeasure measure = iota

	promptTokens // always with the cached ones
	inputTokens  // without the cached ones, if those are counted apart
	toolInputTokens
	outputTokens
	totalTokens
	readsInside
	readsApart
	writesInside
	writesApart
	shortWrites
	longWrites
	reasoningInside
	reasoningApart
	citationTokens
	inputAudio
	toolInputAudio
	cachedAudio
	outputAudio
	outputImage

	webSearches
	fileSearches
	requestCount

	costInDollars
	costTotal // of a breakdown, which Perplexity sends as 0 until the last chunk
	costInTicks
	upstreamCost
	ownKey
	tierServed
	speedServed
	regionServed
	iterationList
	measureCount
)

func (m measure) isTokens() bool { return m >= promptTokens && m <= outputImage }

// measureAt knows every provider's names. A path is in lower case and has no underscores, since
// SDKs respell the names. An item of a list stands under its modality or its ttl.
//
// A new billing field is one more name here, and needs no release of any client.
func measureAt(path []byte) measure {
	switch string(path) {
	case "prompttokens", "prompttokencount", "promptevalcount", "inputtokens.total", "totalinputtokens":
		return promptTokens
	case "inputtokens", "inputtokencount", "requesttokens", "billedunits.inputtokens", "input":
		return inputTokens
	case "tooluseprompttokencount", "totaltoolusetokens", "tool":
		return toolInputTokens
	case "completiontokens", "outputtokens", "outputtokencount", "outputtokens.total", "totaloutputtokens",
		"candidatestokencount", "responsetokencount", "responsetokens", "evalcount", "billedunits.outputtokens", "output":
		return outputTokens
	case "totaltokens", "totaltokencount", "total":
		return totalTokens

	case "prompttokensdetails.cachedtokens", "inputtokensdetails.cachedtokens", "inputtokendetails.cachedtokens",
		"inputtokensdetails.cachereadinputtokens", "inputtokendetails.cacheread", "inputtokendetails.cachereadtokens",
		"inputtokendetails.prioritycacheread", "inputtokendetails.flexcacheread", "inputtokens.cacheread",
		"cachereadtokens", "cachedtokens", "cachedinputtokens", "promptcachehittokens", "cachedprompttexttokens",
		"numcachedtokens", "cachedcontenttokencount", "totalcachedtokens", "cached":
		return readsInside
	case "cachereadinputtokens", "cachereadinputtokencount", "cache.read", "cacheread":
		return readsApart
	case "prompttokensdetails.cachewritetokens", "prompttokensdetails.cachecreationtokens",
		"prompttokensdetails.cachecreationinputtokens", "inputtokensdetails.cachewritetokens",
		"inputtokensdetails.cachecreationinputtokens", "inputtokendetails.cachecreation",
		"inputtokendetails.prioritycachecreation", "inputtokendetails.flexcachecreation",
		"inputtokendetails.cachewritetokens", "inputtokens.cachewrite", "cachewritetokens", "cachecreationtokens":
		return writesInside
	case "cachecreationinputtokens", "cachewriteinputtokens", "cachewriteinputtokencount", "cache.write", "cachewrite":
		return writesApart
	case "cachecreation.ephemeral5minputtokens", "inputtokendetails.ephemeral5minputtokens", "cachedetails.5m.inputtokens",
		"inputtokensdetails.cachewritetokensdetails.ttl30mtokens", "prompttokensdetails.cachewritetokensdetails.ttl30mtokens",
		"cachewrite5mtokens":
		return shortWrites
	case "cachecreation.ephemeral1hinputtokens", "inputtokendetails.ephemeral1hinputtokens", "cachedetails.1h.inputtokens",
		"inputtokensdetails.cachewritetokensdetails.ttl12htokens", "prompttokensdetails.cachewritetokensdetails.ttl12htokens",
		"prompttokensdetails.cachecreationtokendetails.ephemeral1hinputtokens", "cachewrite1htokens", "cachewritelongtokens":
		return longWrites

	case "completiontokensdetails.reasoningtokens", "outputtokensdetails.reasoningtokens", "outputtokensdetails.thinkingtokens",
		"outputtokendetails.reasoning", "outputtokendetails.reasoningtokens", "outputtokendetails.priorityreasoning",
		"outputtokendetails.flexreasoning", "outputtokens.reasoning", "reasoningtokens", "reasoningoutputtokens",
		"outputreasoningtokens", "details.reasoningtokens":
		return reasoningInside
	case "thoughtstokencount", "totalthoughttokens", "thoughts", "reasoning":
		return reasoningApart
	case "citationtokens":
		return citationTokens

	case "prompttokensdetails.audiotokens", "inputtokendetails.audiotokens", "inputtokendetails.audio",
		"prompttokensdetails.audio.tokencount", "inputaudiotokens":
		return inputAudio
	case "tooluseprompttokensdetails.audio.tokencount":
		return toolInputAudio
	case "cachetokensdetails.audio.tokencount", "inputtokendetails.cachedtokensdetails.audiotokens",
		"cacheaudioreadtokens", "cachereadaudiotokens":
		return cachedAudio
	case "completiontokensdetails.audiotokens", "outputtokendetails.audiotokens", "outputtokendetails.audio",
		"candidatestokensdetails.audio.tokencount", "outputaudiotokens":
		return outputAudio
	case "completiontokensdetails.imagetokens", "outputtokensdetails.imagetokens",
		"candidatestokensdetails.image.tokencount", "outputimagetokens":
		return outputImage

	case "servertooluse.websearchrequests", "servertoolusedetails.websearchrequests", "details.websearchrequests",
		"websearchrequests", "numsearchqueries", "toolcallsdetails.searchweb.invocation",
		"serversidetoolusagedetails.websearchcalls", "websearches":
		return webSearches
	case "serversidetoolusagedetails.filesearchcalls", "filesearches":
		return fileSearches
	case "requests":
		return requestCount

	case "cost", "costusd", "totalcost", "totalcostusd", "responsecost", "estimatedcost":
		return costInDollars
	case "cost.totalcost", "cost.total":
		return costTotal
	case "costinusdticks":
		return costInTicks
	case "costdetails.upstreaminferencecost", "upstreamcostusd":
		return upstreamCost
	case "isbyok", "byok":
		return ownKey
	case "servicetier", "servicetier.type", "traffictype":
		return tierServed
	case "speed":
		return speedServed
	case "inferencegeo":
		return regionServed
	case "iterations":
		return iterationList
	}
	return unknownMeasure
}

// isPlainWord reports whether a name is one that may also mean something other than usage.
func isPlainWord(path []byte) bool {
	switch string(path) {
	case "input", "output", "tool", "total", "cached", "thoughts", "reasoning":
		return true
	}
	return false
}

// holdsUsage reports whether a name is one under which a usage object is kept.
func holdsUsage(path []byte) bool {
	switch string(path) {
	case "usage", "usagemetadata", "tokenusage", "usagedetails", "tokens":
		return true
	}
	return false
}

// appendPlain appends a name as measureAt spells it.
func appendPlain(path, name []byte) []byte {
	for _, c := range name {
		switch {
		case c == '_':
		case c >= 'A' && c <= 'Z':
			path = append(path, c+'a'-'A')
		default:
			path = append(path, c)
		}
	}
	return path
}
