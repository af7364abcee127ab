package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// A process is a node, as the program that started it sees it.
type process struct {
	address string
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	stdout  *bufio.Reader
}

// start runs this program again as a node, and returns when it listens.
func (p *process) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	p.cmd = exec.Command(self, "-node", p.address)
	p.cmd.Stderr = os.Stderr
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := p.cmd.Start(); err != nil {
		return err
	}
	p.stdout = bufio.NewReader(stdout)
	p.address, err = p.readLine()
	return err
}

func (p *process) readLine() (string, error) {
	line, err := p.stdout.ReadString('\n')
	return strings.TrimSpace(line), err
}

// fill returns when the node has room again, with the number of calls it refused.
func (p *process) fill() (string, error) {
	fmt.Fprintln(p.stdin, "fill")
	return p.readLine()
}

func (p *process) stop() {
	p.stdin.Close()
	_ = p.cmd.Wait() // a node reports its own failure
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	p.stop()
}
