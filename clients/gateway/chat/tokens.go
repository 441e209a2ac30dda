package chat

// Allowances bound the input whose tokens do not follow from its bytes.
type Allowances struct {
	// Image is the most that one image counts for.
	Image int64
	// Context is the most that a prompt or an answer can hold. It stands in for files,
	// sound, video and whatever the provider looks up.
	Context int64
}

// Tokens is a count of what one request reads and writes.
type Tokens struct{ Input, Output int64 }

// What a provider's chat template adds to a prompt, without tools and for them.
const (
	templateTokens     = 128
	toolTemplateTokens = 1024
)

// bytesPerToken is on the low side for prose and code, so estimates come out high.
const bytesPerToken = 3

// Bound is the most that the request, as edited, can use. A token is at least one byte.
func (r *Request) Bound(a Allowances) Tokens {
	input := int64(r.size()-r.mediaBytes) + templateTokens
	if r.field("tools") != nil || r.field("functions") != nil {
		input += toolTemplateTokens
	}
	// Rejected tokens of a prediction are billed as output, beyond the cap.
	return Tokens{r.withMedia(input, a), (min(r.MaxTokens, a.Context) + int64(len(r.field("prediction")))) * r.Choices}
}

// EstimateInput is the likely size of the prompt, for a reply that reports no usage.
func (r *Request) EstimateInput(a Allowances) int64 {
	return r.withMedia(int64(r.size()-r.mediaBytes)/bytesPerToken+1, a)
}

func (r *Request) withMedia(text int64, a Allowances) int64 {
	if r.openEnded {
		return max(text, a.Context)
	}
	return max(text, min(text+r.images*a.Image, a.Context))
}
