package httpapi

import (
	"errors"
	"net/http"
	"strconv"
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// maxEvidenceReaders bounds the memory and CPU that ledger reads take from decisions.
const maxEvidenceReaders = 2

var (
	contentTypeJSONLines = []string{"application/jsonl"}
	pageBufferPool       = sync.Pool{New: func() any { return new([]byte) }}
)

// registerEvidenceRoutes adds the routes that serve this node's copy of the ledger.
func (s *server) registerEvidenceRoutes(admin gin.IRoutes) {
	admin.GET(api.PathEvidence, adaptJSONHandler(s.describeLedger))
	admin.GET(api.PathEvidenceBuild, adaptJSONHandler(s.describeBuild))
	admin.POST(api.PathEvidencePages, adaptHandler(s.serveEvidencePage))
	admin.GET(api.PathEvidenceProofs+"/:position", adaptJSONHandler(s.getInclusionProof))
	admin.PUT(api.PathEvidenceFollowers+"/:name", adaptHandler(s.updateFollower))
	admin.DELETE(api.PathEvidenceFollowers+"/:name", s.removeFollower)
}

func (s *server) describeLedger(*gin.Context) (api.Evidence, error) {
	evidence, err := export.DescribeLedger(s.Ledger)
	return evidence, convertLedgerError(err)
}

// readLedger calls read once fewer than maxEvidenceReaders other calls are running.
func (s *server) readLedger(c *gin.Context, read func() error) error {
	if err := s.evidenceReaders.Acquire(c.Request.Context(), 1); err != nil {
		return err
	}
	defer s.evidenceReaders.Release(1)
	return convertLedgerError(read())
}

func convertLedgerError(err error) error {
	switch {
	case errors.Is(err, export.ErrInvalidQuery):
		return admission.NewInputError("%v", err)
	case errors.Is(err, ledger.ErrNotStored):
		return newHTTPError(classNotFound, "%v", err)
	default:
		return err
	}
}

func (s *server) serveEvidencePage(c *gin.Context) error {
	var query api.EvidenceQuery
	if err := s.readJSONBody(c, maxAdminBodyBytes, &query); err != nil {
		return err
	}
	page := pageBufferPool.Get().(*[]byte)
	defer pageBufferPool.Put(page)
	err := s.readLedger(c, func() (err error) {
		*page, err = export.AppendPage(c.Request.Context(), (*page)[:0], s.Ledger, query)
		return err
	})
	if err == nil {
		writeResponse(c, http.StatusOK, contentTypeJSONLines, *page)
	}
	return err
}

func (s *server) getInclusionProof(c *gin.Context) (proof api.Proof, err error) {
	position, err := strconv.ParseUint(c.Param("position"), 10, 63)
	if err != nil {
		return proof, admission.NewInputError("the position must be a whole number, not %.64q", c.Param("position"))
	}
	err = s.readLedger(c, func() (err error) {
		proof, err = export.BuildProof(c.Request.Context(), s.Ledger, position)
		return err
	})
	return proof, err
}

func (s *server) updateFollower(c *gin.Context) error {
	var follower api.Follower
	if err := s.readJSONBody(c, maxAdminBodyBytes, &follower); err != nil {
		return err
	}
	if err := validateIdentifier("name", c.Param("name")); err != nil {
		return err
	}
	if err := s.Ledger.UpdateFollower(c.Param("name"), follower.Position); err != nil {
		return newHTTPError(classChangeRejected, "%v", err)
	}
	c.Status(http.StatusNoContent)
	return nil
}

func (s *server) removeFollower(c *gin.Context) {
	s.Ledger.RemoveFollower(c.Param("name"))
	c.Status(http.StatusNoContent)
}
