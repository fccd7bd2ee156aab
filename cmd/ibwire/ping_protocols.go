package main

import (
	"context"
	"time"

	"github.com/ibwire/ibwire/ibping"
	"github.com/ibwire/ibwire/internal/echo"
	"github.com/ibwire/ibwire/umad"
)

// A pingProtocol is our own echo, or that of the stock ibping.
type pingProtocol interface {
	serve(ctx context.Context, t umad.Transport, s pingServer) (*umad.Agent, error)
	dial(ctx context.Context, t umad.Transport, cfg umad.Config) (pingClient, error)
	// servers names the commands that answer.
	servers() string
}

type pingServer struct {
	agent  umad.Config
	host   string // "" for this machine's name
	isSM   bool
	onPing func()
}

type pingClient struct {
	ping  func(context.Context, umad.Addr) (pingReply, error)
	close func() error
}

type pingReply struct {
	took time.Duration
	size int // of the bytes that were echoed
	host string
}

type echoProtocol struct{ size int }

func (echoProtocol) servers() string { return "'ibwire ping --serve'" }

func (echoProtocol) serve(ctx context.Context, t umad.Transport, s pingServer) (*umad.Agent, error) {
	return echo.Serve(ctx, t, &echo.Config{Agent: s.agent, IsSM: s.isSM, OnPing: s.onPing})
}

func (p echoProtocol) dial(ctx context.Context, t umad.Transport, cfg umad.Config) (pingClient, error) {
	c, err := echo.NewClient(ctx, t, &echo.Config{Agent: cfg})
	if err != nil {
		return pingClient{}, err
	}
	return pingClient{close: c.Close, ping: func(ctx context.Context, to umad.Addr) (pingReply, error) {
		took, err := c.Ping(ctx, to, p.size)
		return pingReply{took: took, size: p.size}, err
	}}, nil
}

type stockProtocol struct{}

func (stockProtocol) servers() string { return "'ibping -S' or 'ibwire ping --serve --ibping'" }

func (stockProtocol) serve(ctx context.Context, t umad.Transport, s pingServer) (*umad.Agent, error) {
	return ibping.Serve(ctx, t, &ibping.ServerConfig{Agent: s.agent, Host: s.host, IsSM: s.isSM, OnPing: func(umad.Addr) { s.onPing() }})
}

func (stockProtocol) dial(ctx context.Context, t umad.Transport, cfg umad.Config) (pingClient, error) {
	c, err := ibping.NewClient(ctx, t, &ibping.Config{Agent: cfg})
	if err != nil {
		return pingClient{}, err
	}
	return pingClient{close: c.Close, ping: func(ctx context.Context, to umad.Addr) (pingReply, error) {
		reply, err := c.Ping(ctx, to)
		return pingReply{took: reply.RoundTrip, host: reply.Host}, err
	}}, nil
}
