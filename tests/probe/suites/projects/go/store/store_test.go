package store_test

import (
	"os"
	"testing"

	"example.com/shop/store"
)

func TestReads(t *testing.T) {
	if _, err := os.ReadFile("testdata/greeting.txt"); err != nil {
		t.Fatal(err)
	}
}

func TestLoses(t *testing.T) { store.Lose() }

func TestLeavesGarbage(t *testing.T) { store.Fill() }
