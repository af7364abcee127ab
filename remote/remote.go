// Package remote reaches tunny pools on other machines, over gRPC.
//
// [Register] serves a pool under a name, and a [Client] calls it as it would a
// local one. gRPC supplies discovery, deadlines, cancellation, TLS and failure
// detection. The server, the connection and the credentials are yours: nothing
// here listens, dials or turns TLS off, and your interceptors run.
//
// A job runs at most once. A call that a full or closed pool refused goes to
// another node. When a node fails, its calls fail, and whether to send one again
// is the caller's decision.
package remote

import "net/url"

const methodName = "Process"

// serviceName escapes the name, so that any text can be one.
func serviceName(name string) string { return "tunny.remote." + url.PathEscape(name) }

func fullMethod(name string) string { return "/" + serviceName(name) + "/" + methodName }

func must(ok bool, complaint string) {
	if !ok {
		panic("remote: " + complaint)
	}
}
