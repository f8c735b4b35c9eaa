package cluster

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// validity reaches this far both ways from now, so that a fake or skewed clock does no harm.
const validity = 365 * 24 * time.Hour

// KubeconfigOptions varies a kubeconfig. The zero value gives a valid one that goes straight to the API server.
type KubeconfigOptions struct {
	// Server replaces the API server's URL, for instance with a Proxy's.
	Server string
	// TLSServerName must be "127.0.0.1" if Server names another host.
	TLSServerName string
	// NotAfter is when the certificate expires. It may lie in the past.
	NotAfter time.Time
}

// NodeKubeconfig returns the contents of a kubeconfig with the identity of that node's kubelet.
// Each call issues a new certificate.
func (c *Cluster) NodeKubeconfig(name string, opts KubeconfigOptions) ([]byte, error) {
	return c.kubeconfig(pkix.Name{Organization: []string{"system:nodes"}, CommonName: "system:node:" + name}, opts)
}

func (c *Cluster) kubeconfig(subject pkix.Name, opts KubeconfigOptions) ([]byte, error) {
	cert, key, err := c.ca.issue(&x509.Certificate{
		Subject:     subject,
		NotAfter:    opts.NotAfter,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil, err
	}
	const name = "default"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server:                   cmp.Or(opts.Server, c.URL()),
			TLSServerName:            opts.TLSServerName,
			CertificateAuthorityData: c.ca.pem,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: cert, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

func (c *Cluster) writeCredentials() (err error) {
	if c.ca, err = newAuthority(); err != nil {
		return err
	}
	cert, key, err := c.ca.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		DNSNames:    []string{"localhost"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err != nil {
		return err
	}
	admin, err := c.kubeconfig(pkix.Name{Organization: []string{"system:masters"}, CommonName: "admin"}, KubeconfigOptions{})
	if err != nil {
		return err
	}
	for name, data := range map[string][]byte{"ca.crt": c.ca.pem, "api.crt": cert, "api.key": key, "admin.conf": admin} {
		if err := os.WriteFile(c.path(name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	pem  []byte
}

func newAuthority() (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "sriovd test cluster"},
		NotBefore:             time.Now().Add(-validity),
		NotAfter:              time.Now().Add(validity),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &authority{cert: cert, key: key, pem: encodePEM("CERTIFICATE", der)}, nil
}

func (a *authority) issue(template *x509.Certificate) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.NotBefore = a.cert.NotBefore
	if template.NotAfter.IsZero() {
		template.NotAfter = a.cert.NotAfter
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return encodePEM("CERTIFICATE", certDER), encodePEM("EC PRIVATE KEY", keyDER), nil
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
