package wire

import "time"

// Calls with which a gateway takes the workload's traffic. The host opens every
// stream, so it decides how many connections a sandbox can have at once.
var (
	// Gateway offers a gateway until the host closes the call. The guest sends an
	// Attached message. Traffic goes to one gateway, and the others stand by.
	Gateway = Op[GatewayRequest, None]{"gateway", false}
	// Accept waits for the workload to want something, and sends that as a Flow
	// message. The host answers with a Verdict message. If that lets a connection
	// through, both sides then run Relay.
	Accept = Op[AcceptRequest, None]{"accept", false}
	// AwaitGateway replies whether any gateway is attached.
	AwaitGateway = Op[AwaitGatewayRequest, bool]{"await-gateway", false}
)

// AwaitGatewayRequest says how long to wait for one.
type AwaitGatewayRequest struct {
	// Besides is how many gateways do not count, since they are the caller's own.
	Besides int32         `json:"besides,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// Dedicated counts only such a gateway.
	Dedicated bool `json:"dedicated,omitempty"`
}

// GatewayRequest describes a gateway.
type GatewayRequest struct {
	// Token is the same each time that this gateway attaches.
	Token string `json:"token"`
	// Dedicated puts it before the others, and fails if another such is attached.
	Dedicated bool `json:"dedicated,omitempty"`
	// Authority is a certificate in PEM for the workload to trust, or empty.
	Authority string `json:"authority,omitempty"`
	// Env (NAME=value) is for every later command.
	Env []string `json:"env,omitempty"`
}

// Attached says how the guest gets hold of the workload's traffic.
type Attached struct {
	// Transparent is false if the guest sees only connections to its proxy and to
	// the names that it has resolved.
	Transparent bool `json:"transparent"`
}

// AcceptRequest names an attached gateway.
type AcceptRequest struct {
	Token string `json:"token"`
}

// A FlowKind is what the workload wants.
type FlowKind byte

// The kinds of flow.
const (
	FlowLookup  FlowKind = iota + 1 // to know whether Host has an address
	FlowConnect                     // a connection to Host and Port
	FlowProxy                       // a connection to an HTTP proxy
)

// A Flow is one lookup or connection. Host is a name or an IP address.
type Flow struct {
	Kind FlowKind `json:"kind"`
	Host string   `json:"host,omitempty"`
	Port uint16   `json:"port,omitempty"`
}

// A Verdict answers a Flow.
type Verdict struct {
	OK bool `json:"ok,omitempty"`
	// Retry marks a lookup that failed and might work next time.
	Retry bool `json:"retry,omitempty"`
	// Ports are where a guest that is not transparent should listen for the name.
	Ports []uint16 `json:"ports,omitempty"`
}
