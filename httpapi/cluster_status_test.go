package httpapi

import (
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/cluster"
)

func TestConvertNodeStatusCopiesEveryField(t *testing.T) {
	var status cluster.NodeStatus
	fields := reflect.ValueOf(&status).Elem()
	if expected := reflect.TypeFor[api.NodeStatus]().NumField(); fields.NumField() != expected {
		t.Fatalf("cluster.NodeStatus has %d fields, expected %d", fields.NumField(), expected)
	}
	for i := range fields.NumField() {
		switch field := fields.Field(i); field.Kind() {
		case reflect.String:
			field.SetString(fields.Type().Field(i).Name)
		case reflect.Bool:
			field.SetBool(true)
		case reflect.Slice:
			field.Set(reflect.MakeSlice(field.Type(), 1, 1))
		case reflect.Pointer:
			field.Set(reflect.New(field.Type().Elem()))
		default:
			field.Set(reflect.ValueOf(i).Convert(field.Type()))
		}
	}
	expected, err := json.Marshal(status)
	if err != nil {
		t.Fatal(err)
	}
	if actual, err := json.Marshal(convertNodeStatus(&status)); err != nil || string(actual) != string(expected) {
		t.Errorf("the response is %s (error %v), expected %s", actual, err, expected)
	}
}
