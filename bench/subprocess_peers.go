package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"math"
	"net/rpc"
	"os"
	"os/exec"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// peerVariable tells a child which peer it serves.
const peerVariable = "BENCH_PEER"

func peerCommand(peer string) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), peerVariable+"="+peer)
	return cmd
}

// servePeerChild returns at once in the parent, and never in a peer's child.
func servePeerChild() {
	config := &plugin.ServeConfig{HandshakeConfig: handshake, Logger: hclog.NewNullLogger()}
	switch os.Getenv(peerVariable) {
	case "":
		return
	case string(plugin.ProtocolNetRPC):
		config.Plugins = plugin.PluginSet{"echo": netRPCPlugin{}}
		plugin.Serve(config)
	case string(plugin.ProtocolGRPC):
		config.Plugins = plugin.PluginSet{"echo": grpcPlugin{}}
		config.GRPCServer = newPluginServer
		plugin.Serve(config)
	default:
		serveBarePipe()
	}
	os.Exit(0)
}

var handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "BENCH_PLUGIN", MagicCookieValue: "echo"}

// gRPC is fastest with fixed windows that hold a whole message, and large buffers.
const grpcWindow, grpcBuffer = 128 << 20, 512 << 10

func newPluginServer(opts []grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(opts, grpc.MaxRecvMsgSize(math.MaxInt32), grpc.NumStreamWorkers(1),
		grpc.StaticStreamWindowSize(grpcWindow), grpc.StaticConnWindowSize(grpcWindow),
		grpc.ReadBufferSize(grpcBuffer), grpc.WriteBufferSize(grpcBuffer))...)
}

func pluginEchoer(name string, protocol plugin.Protocol, p plugin.Plugin) echoer {
	return echoer{name, func() (func([]byte) []byte, func()) {
		client := plugin.NewClient(&plugin.ClientConfig{
			HandshakeConfig:  handshake,
			Plugins:          plugin.PluginSet{"echo": p},
			Cmd:              peerCommand(string(protocol)),
			AllowedProtocols: []plugin.Protocol{protocol},
			Logger:           hclog.NewNullLogger(),
			GRPCDialOptions: []grpc.DialOption{
				grpc.WithStaticStreamWindowSize(grpcWindow), grpc.WithStaticConnWindowSize(grpcWindow),
				grpc.WithReadBufferSize(grpcBuffer), grpc.WithWriteBufferSize(grpcBuffer),
			},
		})
		return must(must(client.Client()).Dispense("echo")).(func([]byte) []byte), client.Kill
	}}
}

var (
	pluginOverNetRPC = pluginEchoer("go-plugin, net/rpc", plugin.ProtocolNetRPC, netRPCPlugin{})
	pluginOverGRPC   = pluginEchoer("go-plugin, gRPC", plugin.ProtocolGRPC, grpcPlugin{})
)

type netRPCPlugin struct{}

func (netRPCPlugin) Server(*plugin.MuxBroker) (any, error) { return echoService{}, nil }

func (netRPCPlugin) Client(_ *plugin.MuxBroker, client *rpc.Client) (any, error) {
	return func(data []byte) (reply []byte) {
		check(client.Call("Plugin.Echo", data, &reply))
		return reply
	}, nil
}

type echoService struct{}

func (echoService) Echo(data []byte, reply *[]byte) error { //nolint:unparam // the library fixes the signature
	*reply = echoed(data)
	return nil
}

type grpcPlugin struct{ plugin.NetRPCUnsupportedPlugin }

func (grpcPlugin) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error { //nolint:unparam // the library fixes the signature
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "echo", Methods: []grpc.MethodDesc{{
		MethodName: "Echo",
		Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			var in wrapperspb.BytesValue
			err := decode(&in)
			return wrapperspb.Bytes(echoed(in.Value)), err
		},
	}}}, nil)
	return nil
}

func (grpcPlugin) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) { //nolint:unparam // the library fixes the signature
	return func(data []byte) []byte {
		var reply wrapperspb.BytesValue
		check(conn.Invoke(background, "/echo/Echo", wrapperspb.Bytes(data), &reply))
		return reply.Value
	}, nil
}

// barePipe sends a length and the bytes on a child's stdin and stdout.
var barePipe = echoer{"bare pipe", func() (func([]byte) []byte, func()) {
	cmd := peerCommand("pipe")
	stdin := must(cmd.StdinPipe())
	to, from := bufio.NewWriter(stdin), bufio.NewReader(must(cmd.StdoutPipe()))
	check(cmd.Start())
	call := func(data []byte) []byte {
		writeFrame(to, data)
		return must(readFrame(from))
	}
	return call, func() {
		check(stdin.Close())
		check(cmd.Wait())
	}
}}

func serveBarePipe() {
	to, from := bufio.NewWriter(os.Stdout), bufio.NewReader(os.Stdin)
	for {
		data, err := readFrame(from)
		if err != nil {
			return
		}
		writeFrame(to, echoed(data))
	}
}

func writeFrame(to *bufio.Writer, data []byte) {
	must(to.Write(binary.AppendUvarint(to.AvailableBuffer(), uint64(len(data)))))
	must(to.Write(data))
	check(to.Flush())
}

func readFrame(from *bufio.Reader) ([]byte, error) {
	size, err := binary.ReadUvarint(from)
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	_, err = io.ReadFull(from, data)
	return data, err
}
