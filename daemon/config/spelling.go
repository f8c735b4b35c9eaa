package config

import "errors"

// The functions here let other readers take a value in the spellings that a config takes, and give its plain form.

// PCIAddress reads an address such as "3B:00.0".
func PCIAddress(s string) (string, error) { return spell(pciAddress, s) }

// PCIID reads a vendor or device ID such as "0x8086".
func PCIID(s string) (string, error) { return spell(pciID, s) }

// ResourceName reads an extended resource's name, with its prefix.
func ResourceName(s string) (string, error) { return spell(resourceName, s) }

func spell[T ~string](parse parser[T], s string) (string, error) {
	v, m := parse(s)
	if m != nil {
		return "", errors.New(m.cause + "; " + m.fix)
	}
	return string(v), nil
}
