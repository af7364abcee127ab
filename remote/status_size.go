package remote

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A status travels in headers, which gRPC and proxies limit to 8 KiB in all.
const (
	textRoom        = 6200    // of that, as sent; the rest is for our keys, and 1 KiB for the host's trailers
	maxText         = 4 << 10 // an error's text and a panic's value together
	maxWrappedPanic = 1 << 10 // a panic's value, when there is also a text around it
)

// newStatus returns a status that fits. info may be nil.
func newStatus(code codes.Code, text string, info *errdetails.ErrorInfo) error {
	text = validUTF8(text)
	if info == nil {
		return status.Error(code, clip(text, messageLimit(0)))
	}
	inDetails := len(info.Metadata[keyPanic])
	if len(text) > messageLimit(inDetails) && info.Reason != keyPanic { // the client needs only a bare panic's value
		info.Metadata[keyText] = clip(text, maxText-inDetails)
		inDetails += len(info.Metadata[keyText])
	}
	st, err := status.New(code, clip(text, messageLimit(inDetails))).WithDetails(info)
	if err != nil {
		return err
	}
	return st.Err()
}

// messageLimit is how long a status's message may be beside that many bytes of
// details. Those are sent in base64, at 4/3 each. The message is sent among them,
// and again percent-encoded, at up to 3 more.
func messageLimit(inDetails int) int { return (3*textRoom - 4*inDetails) / 13 }

// clip cuts text to limit bytes of UTF-8, and a note of what it cut.
func clip(text string, limit int) string {
	text = validUTF8(text)
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return fmt.Sprintf("%s… (%d more bytes)", text[:limit], len(text)-limit)
}

func validUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
