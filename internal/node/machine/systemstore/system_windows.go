package systemstore

import (
	"bytes"
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/trustloom/trustloom/internal/node/host"
)

// System returns the store of the node that this program runs on.
func System(*host.Host) Store { return Windows{Root: localMachine("Root"), CA: localMachine("CA")} }

// localMachine names a store under LocalMachine, which it reaches through CryptoAPI.
type localMachine string

func (s localMachine) Name() string { return string(s) }

func (s localMachine) List() (list [][]byte, err error) {
	err = s.each(func(_ *windows.CertContext, der []byte) error {
		list = append(list, bytes.Clone(der))
		return nil
	})
	return list, err
}

func (s localMachine) Add(certificate []byte) error {
	return s.with(func(store windows.Handle) error {
		context, err := windows.CertCreateCertificateContext(windows.X509_ASN_ENCODING, &certificate[0], uint32(len(certificate)))
		if err != nil {
			return err
		}
		defer func() { _ = windows.CertFreeCertificateContext(context) }()
		return windows.CertAddCertificateContextToStore(store, context, windows.CERT_STORE_ADD_USE_EXISTING, nil)
	})
}

func (s localMachine) Remove(certificate []byte) error {
	return s.each(func(context *windows.CertContext, der []byte) error {
		if !bytes.Equal(der, certificate) {
			return nil
		}
		// Deleting frees the context, and the enumeration still needs it.
		return windows.CertDeleteCertificateFromStore(windows.CertDuplicateCertificateContext(context))
	})
}

func (s localMachine) each(visit func(context *windows.CertContext, der []byte) error) error {
	return s.with(func(store windows.Handle) error {
		var context *windows.CertContext
		for {
			var err error
			// Each call frees the context that it is given.
			context, err = windows.CertEnumCertificatesInStore(store, context)
			if errors.Is(err, syscall.Errno(windows.CRYPT_E_NOT_FOUND)) {
				return nil
			} else if err != nil {
				return err
			}
			if err := visit(context, unsafe.Slice(context.EncodedCert, context.Length)); err != nil {
				_ = windows.CertFreeCertificateContext(context)
				return err
			}
		}
	})
}

func (s localMachine) with(use func(store windows.Handle) error) error {
	name, err := windows.UTF16PtrFromString(s.Name())
	if err != nil {
		return err
	}
	store, err := windows.CertOpenStore(windows.CERT_STORE_PROV_SYSTEM, 0, 0,
		windows.CERT_SYSTEM_STORE_LOCAL_MACHINE|windows.CERT_STORE_OPEN_EXISTING_FLAG, uintptr(unsafe.Pointer(name)))
	if err != nil {
		return err
	}
	return errors.Join(use(store), windows.CertCloseStore(store, 0))
}
