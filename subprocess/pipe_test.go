//go:build linux

package subprocess_test

import (
	"context"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/subprocess"
)

// These jobs do what a stray descriptor in C would.
const requestDescriptor, replyDescriptor = 3, 4

const halfAMessage = "\xf5tun\x05"

func scribble(then func()) func(string) order {
	return action(func(_ context.Context, text string) (string, error) {
		_, err := syscall.Write(replyDescriptor, []byte(text))
		then()
		return "an answer", err
	})
}

var (
	scribbleAndAnswer = scribble(func() {})
	scribbleAndHang   = scribble(func() { select {} })
	scribbleAndClose  = scribble(func() {
		_ = syscall.Close(replyDescriptor)
		select {}
	})
)

func TestBrokenReplyFailsItsJobAlone(t *testing.T) {
	pool := open(t, actor, 1)
	for name, c := range map[string]struct {
		order order
		cause string
	}{
		"rubbish":                     {scribbleAndHang("rubbish"), "it sent bytes that are not a reply"},
		"a byte before the reply":     {scribbleAndAnswer("x"), "it sent bytes that are not a reply"},
		"half a message, then a real": {scribbleAndAnswer(halfAMessage), "it sent bytes that are not a reply"},
		"half a message, then an end": {scribbleAndClose(halfAMessage), "it closed its pipe in the middle of a reply"},
		"nothing, then an end":        {scribbleAndClose(""), "it closed its pipe"},
	} {
		t.Run(name, func(t *testing.T) {
			err := costsOneChild(t, pool, c.order)
			assert.ErrorAs(t, err, new(*subprocess.CrashError))
			assert.ErrorContains(t, err, c.cause)
		})
	}
}

// The three share one test, so that their 5 seconds pass side by side.
func TestChildThatStandsStillHangsNobody(t *testing.T) {
	newDiary(t, closing+" hangs")
	handler, reported := reports()
	deaf, mute, lingering := open(t, actor, 1), open(t, actor, 1), open(t, diarists, 1, handler)

	freeze(t, childPID(t, deaf))
	large := echo("")
	large.Data = make([]byte, 8<<20)
	unread, err := deaf.Submit(t.Context(), large)
	require.NoError(t, err)
	unfinished, err := mute.Submit(t.Context(), scribbleAndHang(halfAMessage))
	require.NoError(t, err)
	lingering.Close()

	assert.ErrorContains(t, receive(t, reported), "its Close took over 5s")
	assert.ErrorContains(t, errorOf(unread.Wait(t.Context())), "it read nothing of its request for 5 seconds")
	assert.ErrorContains(t, errorOf(unfinished.Wait(t.Context())), "it sent part of a reply, and then nothing for 5 seconds")
	assert.NotEqual(t, childPID(t, deaf), childPID(t, mute), "both pools serve again")
}

var tellCapacity = action(func(context.Context, string) (string, error) {
	bytes, _, _ := syscall.Syscall(syscall.SYS_FCNTL, requestDescriptor, syscall.F_GETPIPE_SZ, 0)
	return strconv.Itoa(int(bytes)), nil
})

func TestLargeMessageKeepsNoneOfThePipeQuota(t *testing.T) {
	large := tellCapacity("")
	large.Data = make([]byte, 2<<20)
	text, err := open(t, actor, 1).Process(t.Context(), large)
	require.NoError(t, err)
	capacity, err := strconv.Atoi(text)
	require.NoError(t, err)
	assert.LessOrEqual(t, capacity, 64<<10)
}
