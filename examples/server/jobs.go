package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

type hashFunc = func(context.Context, request) (string, error)

// A jobList is a page that lists the running jobs, oldest first.
type jobList struct {
	running sync.Map // of *runningJob
}

type runningJob struct {
	request
	ctx   context.Context
	began time.Time
}

// track lists each job for as long as hash runs, which may outlast its caller.
func (l *jobList) track(hash hashFunc) hashFunc {
	return func(ctx context.Context, r request) (string, error) {
		job := &runningJob{r, ctx, time.Now()}
		l.running.Store(job, nil)
		defer l.running.Delete(job)
		return hash(ctx, r)
	}
}

func (l *jobList) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	var jobs []*runningJob
	for job := range l.running.Range {
		jobs = append(jobs, job.(*runningJob))
	}
	slices.SortFunc(jobs, func(a, b *runningJob) int { return a.began.Compare(b.began) })
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	fmt.Fprintln(w, "tenant\tbytes\tage\tcaller gone")
	for _, job := range jobs {
		fmt.Fprintf(w, "%q\t%d\t%v\t%t\n", job.tenant, job.memory, time.Since(job.began).Round(time.Millisecond), job.ctx.Err() != nil)
	}
}
