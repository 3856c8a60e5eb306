package egress

import (
	"crypto/sha1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/guest/files"
)

// These files make programs trust the gateway. They are in memory, so that no diff or
// snapshot has them.
const (
	authorityFile = "/dev/shm/.tiffin-ca.pem"
	bundleFile    = "/dev/shm/.tiffin-ca-bundle.pem"
	keyStoreFile  = "/dev/shm/.tiffin-ca-bundle.jks"
	wgetFile      = "/dev/shm/.tiffin-wgetrc"
)

// systemBundles are where distributions keep the authorities that they trust.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// trust writes the files that trustEnv names.
func (n *Network) trust(authority string) error {
	if authority == "" {
		return nil
	}
	var system string
	for _, path := range systemBundles {
		system = n.files.Text(path)
		if system != "" {
			break
		}
	}
	write := func(name, content string) error {
		return n.files.Write(name, files.Content{Data: strings.NewReader(content), Mode: 0o644})
	}
	return errors.Join(
		write(authorityFile, authority),
		write(bundleFile, authority+system),
		write(keyStoreFile, string(keyStore([]byte(authority+system)))),
		write(wgetFile, n.files.Text("/etc/wgetrc")+"\nca_certificate = "+bundleFile+"\n"),
	)
}

func trustEnv() []string {
	env := []string{
		"NODE_EXTRA_CA_CERTS=" + authorityFile, "DENO_CERT=" + authorityFile, "SYSTEM_WGETRC=" + wgetFile,
		"JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=" + keyStoreFile,
	}
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "HTTPLIB2_CA_CERTS",
		"AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "PERL_LWP_SSL_CA_FILE",
	} {
		env = append(env, name+"="+bundleFile)
	}
	return env
}

// keyStore returns the certificates of a PEM bundle in Java's JKS format, which is the
// only kind of file that every Java reads with no password.
func keyStore(bundle []byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	appendText := func(data []byte, text string) []byte {
		return append(binary.BigEndian.AppendUint16(data, uint16(len(text))), text...)
	}
	var entries []byte
	var count uint32
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		entries = binary.BigEndian.AppendUint32(entries, trustedCertificate)
		entries = appendText(entries, fmt.Sprint("authority-", count))
		entries = binary.BigEndian.AppendUint64(entries, 0) // when it was added
		entries = appendText(entries, "X.509")
		entries = binary.BigEndian.AppendUint32(entries, uint32(len(block.Bytes)))
		entries = append(entries, block.Bytes...)
	}
	var store []byte
	for _, field := range []uint32{magic, version, count} {
		store = binary.BigEndian.AppendUint32(store, field)
	}
	store = append(store, entries...)
	// The checksum starts with the usual password in UTF-16, and a phrase that the format fixes.
	const salt = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"
	sum := sha1.Sum(append([]byte(salt), store...))
	return append(store, sum[:]...)
}
