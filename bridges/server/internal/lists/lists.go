// Package lists converts lists of the server's values to the forms that its APIs send.
package lists

// Map converts each item of a list. The result is never nil, so that an empty one is a list
// in JSON.
func Map[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
