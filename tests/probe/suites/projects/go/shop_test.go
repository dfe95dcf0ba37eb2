package shop

import (
	"os"
	"testing"
)

var runs int

func TestMain(m *testing.M) { os.Exit(m.Run()) }

func TestClean(t *testing.T) {
	t.Parallel()
	t.Cleanup(func() { t.Log("done") })
	for _, name := range []string{"same", "same"} {
		t.Run(name, func(t *testing.T) { t.Parallel() })
	}
}

func TestKeeps(t *testing.T) { Order() }

func TestStartsGoroutine(t *testing.T) { Watch() }

func TestSkips(t *testing.T) { t.Skip("no card here") }

func TestPanics(t *testing.T) { panic("out of stock") }

func TestFailsWhenRepeated(t *testing.T) {
	if runs++; runs > 2 {
		t.Fatal("too often")
	}
}

func TestSetsVariable(t *testing.T) { t.Setenv("SHOP_IS_OPEN", "yes") }
