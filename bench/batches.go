package main

import (
	jeffail "github.com/Jeffail/tunny"
	"github.com/alitto/pond/v2"
	"github.com/destel/rill"
	"github.com/panjf2000/ants/v2"
	conciter "github.com/sourcegraph/conc/iter"
	concstream "github.com/sourcegraph/conc/stream"
)

// eachBatch has the callers make one call for each s.items inputs.
func (s shape) eachBatch(call func(ins []int)) func(n int) {
	ins := make([]int, s.items)
	for i := range ins {
		ins[i] = i
	}
	run := s.each(func(int) { call(ins) })
	return func(n int) { run(n / s.items) }
}

var ourMap = contender{ourName, func(s shape) (func(int), func()) {
	p := ourPool(s)
	return s.eachBatch(func(ins []int) { must(p.Map(background, ins)) }), p.Close
}}

var concMap = contender{"conc", func(s shape) (func(int), func()) {
	work, mapper := s.workByHand(), conciter.Mapper[int, int]{MaxGoroutines: s.workers}
	return s.eachBatch(func(ins []int) { mapper.Map(ins, func(i *int) int { return work(*i) }) }), func() {}
}}

func upTo(n int) func(func(int) bool) {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
		}
	}
}

// streamer makes a contender of a function that streams the inputs below n. With
// s.items, there is a stream for each so many; otherwise one for all.
func streamer(name string, open func(shape) (stream func(n int), shut func())) contender {
	return contender{name, func(s shape) (func(int), func()) {
		stream, shut := open(s)
		if s.items == 0 {
			return stream, shut
		}
		return s.eachBatch(func(ins []int) { stream(len(ins)) }), shut
	}}
}

var ourStream = streamer(ourName, func(s shape) (func(int), func()) {
	p := ourPool(s)
	return func(n int) {
		for _, err := range p.Stream(background, upTo(n)) {
			check(err)
		}
	}, p.Close
})

var streamPeers = []contender{
	streamer("rill", func(s shape) (func(int), func()) {
		work := s.work()
		return func(n int) {
			outs := rill.OrderedMap(rill.FromSeq(upTo(n), nil), s.workers, func(i int) (int, error) { return work(i), nil })
			for out := range outs {
				check(out.Error)
			}
		}, func() {}
	}),
	streamer("conc", func(s shape) (func(int), func()) {
		work := s.work()
		return func(n int) {
			stream, sum := concstream.New().WithMaxGoroutines(s.workers), 0
			for i := range n {
				stream.Go(func() concstream.Callback {
					out := work(i)
					return func() { sum += out }
				})
			}
			stream.Wait()
		}, func() {}
	}),
}

// perRequest makes a contender of a function that makes a pool, gets a result
// for each input, and closes the pool.
func perRequest(name string, serve func(s shape, ins []int)) contender {
	return contender{name, func(s shape) (func(int), func()) {
		return s.eachBatch(func(ins []int) { serve(s, ins) }), func() {}
	}}
}

var ourPerRequest = perRequest(ourName, func(s shape, ins []int) {
	p := ourPool(s)
	must(p.Map(background, ins))
	p.Close()
})

var perRequestPeers = []contender{
	perRequest(jeffailName, func(s shape, ins []int) {
		work := s.work()
		p := jeffail.NewFunc(s.workers, func(i any) any { return work(i.(int)) })
		for _, i := range ins {
			p.Process(i)
		}
		p.Close()
	}),
	perRequest("ants", func(s shape, ins []int) {
		work, outs := s.work(), make(chan int, len(ins))
		p := must(ants.NewPoolWithFuncGeneric(s.workers, func(i int) { outs <- work(i) }))
		for _, i := range ins {
			check(p.Invoke(i))
		}
		for range ins {
			<-outs
		}
		p.Release()
	}),
	perRequest("pond", func(s shape, ins []int) {
		work, p := s.work(), pond.NewResultPool[int](s.workers, pond.WithQueueSize(s.queueSize()))
		group := p.NewGroup()
		for _, i := range ins {
			group.Submit(func() int { return work(i) })
		}
		must(group.Wait())
		p.StopAndWait()
	}),
}
