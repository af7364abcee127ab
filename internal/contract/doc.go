// Package contract holds the tests of what the pool promises. They use its public API alone.
package contract
