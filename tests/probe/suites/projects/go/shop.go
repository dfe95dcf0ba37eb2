package shop

var orders [][]byte

func Order() { orders = append(orders, make([]byte, 48)) }

func Watch() { go func() { select {} }() }
