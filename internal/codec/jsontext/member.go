package jsontext

// Member returns the first member with that name of a valid, compact object. It returns nil if there
// is none, or if the value is not an object.
func Member(object []byte, name string) []byte {
	for members := ItemsOf(object); IsObject(object) && members.Next(); {
		if string(Text(members.Name)) == name {
			return members.Value
		}
	}
	return nil
}
