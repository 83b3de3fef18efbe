package modelapi

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
)

const (
	// MaxBodyBytes is the maximum size of a body before decompression.
	MaxBodyBytes = 32 << 20
	// MaxDecompressedBytes is the maximum size of a compressed body after decompression. It is
	// lower than MaxBodyBytes because a very small request can reach it.
	MaxDecompressedBytes = 8 << 20
)

// The errors that EstimateCost and FindHighestCost wrap.
var (
	ErrMalformedBody       = errors.New("the request body cannot be priced")
	ErrUnsupportedEncoding = errors.New("the request body's encoding is not supported")
	ErrBodyTooLarge        = errors.New("the request body is too large")
)

// Body is the complete body of an end client's request.
type Body struct {
	// Bytes is empty if the gateway sent no body.
	Bytes []byte
	// Header provides Content-Encoding and Content-Type. It may be nil.
	Header http.Header
}

// decodeContent checks the body's size and charset, and returns its decompressed bytes.
func (b Body) decodeContent() ([]byte, error) {
	if len(b.Bytes) > MaxBodyBytes {
		return nil, fmt.Errorf("%w: it has %d bytes (maximum %d)", ErrBodyTooLarge, len(b.Bytes), MaxBodyBytes)
	}
	for _, contentType := range b.Header["Content-Type"] {
		if !declaresUTF8(contentType) {
			return nil, fmt.Errorf("%w: the charset must be UTF-8", ErrUnsupportedEncoding)
		}
	}
	var decompressor io.Reader
	var err error
	switch coding := strings.ToLower(strings.TrimSpace(strings.Join(b.Header["Content-Encoding"], ","))); coding {
	case "", "identity":
		return b.Bytes, nil
	case "gzip", "x-gzip":
		decompressor, err = gzip.NewReader(bytes.NewReader(b.Bytes))
	case "deflate":
		decompressor, err = zlib.NewReader(bytes.NewReader(b.Bytes))
	default:
		return nil, fmt.Errorf("%w: Content-Encoding must be gzip, deflate or absent, not %.40q",
			ErrUnsupportedEncoding, coding)
	}
	var text []byte
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(decompressor, MaxDecompressedBytes+1))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: decompression failed: %w", ErrMalformedBody, err)
	}
	if len(text) > MaxDecompressedBytes {
		return nil, fmt.Errorf("%w: it decompresses to more than %d bytes", ErrBodyTooLarge, MaxDecompressedBytes)
	}
	return text, nil
}

// declaresUTF8 reports whether contentType specifies UTF-8 or no charset. In another charset, such
// as UTF-7, a server could decode the same bytes to different keys.
func declaresUTF8(contentType string) bool {
	contentType = strings.ToLower(contentType)
	if !strings.Contains(contentType, "charset") {
		return true
	}
	_, parameters, _ := mime.ParseMediaType(contentType)
	return strings.Count(contentType, "charset") == 1 &&
		(parameters["charset"] == "utf-8" || parameters["charset"] == "utf8")
}
